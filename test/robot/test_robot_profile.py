import json

import pytest
import yaml

from anchor_align_ros.config_files import CONFIG_FOLDER
from anchor_align_ros.control.homing import StoredPoses
from anchor_align_ros.errors import ArmFault, CheckpointError, InputError
from anchor_align_ros.inference.chunk_policy import open_policy
from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.robot.action_space import ActionSpace
from anchor_align_ros.robot.limits import ArmLimits
from anchor_align_ros.robot.profile_files import load_robot_profile

from arm_rig import write_profile
from small_checkpoint import write_checkpoint

XARM = yaml.safe_load((CONFIG_FOLDER / "profiles/xarm7.yaml").read_text())
ARM = XARM["robot"]["arms"][0]


@pytest.mark.parametrize("limit", ArmLimits.model_fields)
def test_a_profile_without_any_one_limit_is_refused(tmp_path, limit):
    fields = XARM | {"limits": {name: value for name, value in XARM["limits"].items() if name != limit}}
    (tmp_path / "lax.yaml").write_text(yaml.safe_dump(fields))
    with pytest.raises(InputError, match=f"limits.{limit}: Field required"):
        load_robot_profile(tmp_path / "lax.yaml")


def test_a_benchmarks_profile_cannot_drive_an_arm():
    with pytest.raises(InputError, match="no motion limits"):
        load_robot_profile("libero")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"limits": None}, "limits"),
        ({"limits": {"max_speed_m_s": True}}, "max_speed_m_s: it must be a number"),
        ({"limits": {"max_speed_m_s": float("inf")}}, "finite"),
        ({"limits": {"max_speed_m_s": 250}}, "max_speed_m_s: Input should be less than or equal to 2"),
        ({"playback": {"replan_s": 3}}, "chunk_timeout_s must be"),
        ({"limits": {"workspace_max_m": [650, 350, 500]}}, "metres above"),
        ({"action": {"channels": ["gripper", "x", "y", "z", "rx", "ry", "rz"]}}, "leave them out"),
        ({"action": {"space": "joints"}}, "rotation must be none"),
        ({"action": {"units": "controller"}}, "si units"),
        ({"robot": {"model": "xarm6"}}, "Did you mean 'xarm7'"),
        ({"robot": {"model": "yam"}}, "has 7 values, and needs 6"),
        ({"robot": {"arms": [ARM | {"pose_topic": "tool"}]}}, "remove pose_topic"),
        ({"robot": {"arms": [ARM, ARM | {"name": "other"}]}}, "two arms need the yam driver"),
        ({"cameras": [{"name": "primary", "topic": "a", "serial": 123}]}, "put it in quotes"),
        ({"extends": "my robot.yaml"}, "extends itself"),
    ],
)
def test_a_bad_robot_profile_names_its_cause(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        load_robot_profile(write_profile(tmp_path, **changes))


def test_an_extension_changes_only_what_it_names(tmp_path):
    mine, shipped = (
        load_robot_profile(write_profile(tmp_path, limits={"max_speed_m_s": 0.1})),
        load_robot_profile("xarm7"),
    )
    assert mine.limits == shipped.limits.model_copy(update={"max_speed_m_s": 0.1})
    assert (mine.name, mine.robot) == ("my robot", shipped.robot)


def test_the_vendors_home_is_refused(tmp_path):
    profile = load_robot_profile(write_profile(tmp_path, robot={"arms": [ARM | {"home": [0] * 7}]}))
    with pytest.raises(ArmFault, match=r"home pose .*workspace_min_m in z"):
        StoredPoses(ActionSpace(profile))


def test_a_park_pose_whose_path_leaves_the_workspace_is_refused(tmp_path):
    """Both ends are inside, but the swing between them is not."""
    arm = ARM | {"home": [-0.6, *ARM["home"][1:]], "park": [0.6, *ARM["home"][1:]]}
    path = write_profile(tmp_path, robot={"arms": [arm]}, limits={"workspace_max_m": [0.36, 0.35, 0.5]})
    with pytest.raises(ArmFault, match=r"from home to park .*workspace_max_m in x"):
        StoredPoses(ActionSpace(load_robot_profile(path)))


def test_a_checkpoint_keeps_its_robot_profile_and_suits_only_that_meaning(tmp_path):
    folder, profile = write_checkpoint(tmp_path / "checkpoint", state_size=7), load_robot_profile("xarm7")
    stored = profile.model_dump(mode="json")
    stored["action"]["source"] = "commanded"
    (folder / "anchor_align.json").write_text(json.dumps({"format_version": 1, "profile": stored}))
    options = PolicyOptions(checkpoint=str(folder))
    assert "command.x" in open_policy(options, load_robot_profile("xarm7_servo")).extra_channels
    with pytest.raises(CheckpointError, match="trained with rate_hz"):
        open_policy(options, load_robot_profile("xarm7_joints"))
    with pytest.raises(CheckpointError, match="trained with zero_rotation_rpy_rad"):
        open_policy(options, load_robot_profile(write_profile(tmp_path, zero_rotation_rpy_rad=[0, 0, 0])))
