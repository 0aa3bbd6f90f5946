import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from anchor_align_ros.errors import InputError
from anchor_align_ros.inference.robot_policy import RobotPolicy, command_readings
from anchor_align_ros.robot import poses
from anchor_align_ros.robot.action_space import ActionSpace
from anchor_align_ros.robot.profile_files import load_robot_profile

from arm_rig import changed, write_profile

HOME = load_robot_profile("xarm7").robot.arms[0].home
READINGS = np.array([*HOME, 1.0])


@pytest.mark.parametrize("name", ["xarm7", "yam_bimanual"])
@pytest.mark.parametrize(
    ("space", "rotation"),
    [("joints", "none")]
    + [
        (space, kind)
        for space in ("end_effector_delta", "end_effector_pose")
        for kind in ("rotation_vector", "euler_xyz")
    ],
)
def test_actions_lead_along_the_path_that_they_came_from(tmp_path, name, space, rotation):
    profile = load_robot_profile(write_profile(tmp_path, name, action={"space": space, "rotation": rotation}))
    arms, homes = ActionSpace(profile), np.array([arm.home for arm in profile.robot.arms])
    random = np.random.default_rng(0)
    path = arms.at_joints(homes + random.normal(0, 0.3, (8, *homes.shape)), random.random((8, len(homes))))
    origin = arms.at_joints(homes, np.ones(len(homes)))
    actions = arms.actions(path, origin)
    assert actions.shape == (8, len(profile.action.channels))
    reached = arms.path_of(arms.targets(actions, origin))
    np.testing.assert_allclose(poses.motion_between(reached.tool_poses, path.tool_poses), 0, atol=1e-9)
    np.testing.assert_array_equal(reached.grippers, path.grippers)


def test_deltas_turn_about_the_bases_axes_one_after_another():
    arms = ActionSpace(load_robot_profile("xarm7"))
    origin = arms.measure(READINGS)
    targets = arms.targets(np.array([[0.01, 0, 0, 0, 0, 0.5, 1], [0.01, 0, 0, 0.4, 0, 0, 0]]), origin)
    expected = Rotation.from_euler("zx", [0.5, 0.4]) * Rotation.from_quat(origin.tool_poses[0, 3:])
    np.testing.assert_allclose(Rotation.from_rotvec(targets[1, 3:6]).as_matrix(), expected.as_matrix(), atol=1e-12)
    np.testing.assert_allclose(targets[1, :3], origin.tool_poses[0, :3] + [0.02, 0, 0])


@pytest.mark.parametrize("name", ["xarm7", "yam_bimanual"])
def test_the_state_of_a_downward_tool_does_not_jump(name):
    arms = ActionSpace(profile := load_robot_profile(name))
    homes = np.array([arm.home for arm in profile.robot.arms])
    joints = homes + np.random.default_rng(0).normal(0, 0.01, (100, *homes.shape))
    assert np.abs(arms.state_vector(arms.at_joints(joints, np.ones(joints.shape[:2])))[:, 3:6]).max() < 0.1


def test_a_pose_topic_replaces_the_kinematics(tmp_path):
    arm = {
        "name": "arm",
        "pose_topic": "tool",
        "gripper": {"joint": "finger", "open": 0.04},
        "home": [0.4, 0, 0.3, 3, 0, 0],
    }
    robot = {"model": None, "homing": "direct", "arms": [arm]}
    arms = ActionSpace(load_robot_profile(write_profile(tmp_path, "xarm7_servo", robot=robot)))
    state = arms.state_vector(arms.measure(np.array([0.3, 0.1, 0.2, -1, 0, 0, 0, 0.01])))
    np.testing.assert_allclose(state, [0.3, 0.1, 0.2, 0, 0, 0, 0.25], atol=1e-8)
    with pytest.raises(InputError, match="quaternion on tool"):
        arms.measure(np.zeros(8))


def test_a_nan_reading_is_named():
    with pytest.raises(InputError, match="joint3"):
        ActionSpace(load_robot_profile("xarm7")).measure(np.where(np.arange(8) == 2, np.nan, READINGS))


class Still:
    def __init__(self):
        self.details, self.extra_channels = {}, ()

    def predict(self, images, state, instruction):
        return np.zeros((2, 7))


@pytest.mark.parametrize(("source", "x_m"), [("measured", 0.4), ("commanded", 0.45)])
def test_deltas_accumulate_from_what_they_were_learnt_from(source, x_m):
    arms = ActionSpace(profile := changed("xarm7"))
    command = command_readings(arms, arms.measure(READINGS)) | {"command.x": 0.45}
    policy = RobotPolicy(Still(), profile, source)
    targets = policy.predict({}, np.append(READINGS, [command[name] for name in policy.extra_channels]), "wait")
    np.testing.assert_allclose(targets[:, 0], x_m, atol=1e-3)
