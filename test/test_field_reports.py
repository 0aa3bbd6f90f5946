"""Failures that people have reported with other stacks. Each test names its report."""

import json
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from anchor_align_ros import Policy
from anchor_align_ros.control.controller import Mode
from anchor_align_ros.errors import CheckpointError, InputError
from anchor_align_ros.model.statistics import Bounds
from anchor_align_ros.nodes.messages import image_message, joint_state_message
from anchor_align_ros.observation.checks import check_vendor_gripper
from anchor_align_ros.observation.images import decode_image
from anchor_align_ros.observation.schedule import ObservationSchedule
from anchor_align_ros.observation.streams import NoObservation, stamp_ns_of
from anchor_align_ros.robot import poses
from anchor_align_ros.robot.action_space import ActionSpace, ArmState
from anchor_align_ros.robot.profile_files import load_robot_profile
from sim_bridge.twins.cell import Cell

from arm_rig import Rig, changed, write_profile
from model_frames import prepare_frame
from small_checkpoint import INSTRUCTION, STATE, images, statistics

XARM = load_robot_profile("xarm7")
ARMS = ActionSpace(XARM)
READINGS = dict(zip(XARM.sensor_channels, [*XARM.robot.arms[0].home, 1], strict=True))
FRAME_NS = 33_333_334


def observe(schedule, frame, readings=READINGS, cameras=XARM.camera_names, pixel=None):
    pixels = np.full((2, 2, 3), frame if pixel is None else pixel, np.uint8)
    for camera in cameras:
        schedule.streams.add_image(camera, image_message(pixels, frame * FRAME_NS, camera))
    schedule.streams.add_joint_state(joint_state_message(readings, frame * FRAME_NS))


def queries(model_frames):
    """For 30 Hz frames of a still arm, each query's frame and the newest frame at its start."""
    schedule, busy_until, started = ObservationSchedule(XARM), 0, []
    for frame in range(40):
        observe(schedule, frame)
        if frame >= busy_until and (snapshot := schedule.next(frame * FRAME_NS)):
            schedule.mark_used(snapshot)
            started.append((stamp_ns_of(snapshot.image_messages["wrist"]) // FRAME_NS, frame))
            busy_until = frame + model_frames
    return started


@pytest.mark.parametrize("repeats", [False, True])
def test_a_frozen_camera_stops_the_commands_within_the_age_limit(repeats):
    """https://github.com/pollen-robotics/grabette/pull/89"""
    schedule = ObservationSchedule(XARM)
    for frame in range(17):
        observe(schedule, frame, cameras=["primary"])
        observe(schedule, frame, cameras=["wrist"] if repeats or not frame else [], pixel=0)
    with pytest.raises(NoObservation, match="wrist is older"):
        schedule.next(16 * FRAME_NS)
    rig = Rig()
    rig.follow_line(0.6)
    rig.has_cameras, frozen_s = False, rig.clock.steady_s()
    rig.follow_line(0.6)
    rig.assert_stopped("policy")
    assert rig.audit.last_command_s - frozen_s < XARM.limits.max_age_s


def test_a_slow_model_gets_the_newest_frame_each_time():
    """https://github.com/opendr-eu/opendr/issues/275"""
    assert queries(model_frames=9) == [(frame, frame) for frame in range(0, 40, 9)]


@pytest.mark.parametrize("name", ["xarm7", "xarm7_joints", "yam_bimanual"])
@pytest.mark.parametrize("latency_s", [0, 0.4, 1.2])
def test_a_straight_path_never_reverses_or_jumps(name, latency_s):
    """https://github.com/huggingface/lerobot/pull/4580"""
    rig = Rig(name)
    rig.follow_line(6 if latency_s > 1 else 2.4, latency_s, velocity_m_s=(0, 0.06, 0))
    speeds_m_s = np.diff(rig.path_m[:, 1]) * 100
    assert rig.mode == Mode.RUNNING
    assert rig.path_m[-1, 1] - rig.path_m[0, 1] > 0.05
    assert speeds_m_s.min() > -1e-4
    assert speeds_m_s.max() < 0.06 * 1.25


def test_the_next_request_starts_at_its_threshold_though_the_arm_is_still():
    """https://github.com/huggingface/lerobot/issues/1557"""
    assert [frame for _, frame in queries(model_frames=1)] == list(range(0, 40, 6))


@pytest.mark.parametrize("encoding", ["rgb8", "bgr8", "jpeg"])
def test_red_is_red_in_the_observation_and_in_the_models_input(encoding):
    """https://github.com/XPolicyLab/XPolicyLab/issues/116"""
    red = np.full((48, 64, 3), (255, 0, 0), np.uint8)
    message = image_message(red if encoding == "rgb8" else red[..., ::-1], 0, "camera")
    message.encoding = encoding
    if encoding == "jpeg":
        message = SimpleNamespace(format="rgb8; jpeg compressed bgr8", data=cv2.imencode(".jpg", red[..., ::-1])[1])
    for pixels in (seen := decode_image(message), prepare_frame(seen, 224)):
        np.testing.assert_allclose(pixels.mean(axis=(0, 1)), (255, 0, 0), atol=3)


def test_a_missing_view_is_an_error_and_the_checkpoint_orders_the_views(checkpoint):
    """https://github.com/starVLA/starVLA/pull/430"""
    policy, views = Policy.load(checkpoint), images()
    with pytest.raises(InputError, match="wrist"):
        policy.predict({"primary": views["primary"]}, STATE, INSTRUCTION)
    actions = policy.predict(views, STATE, INSTRUCTION)
    np.testing.assert_array_equal(policy.predict(dict(reversed(views.items())), STATE, INSTRUCTION), actions)
    assert not np.array_equal(
        policy.predict(dict(zip(views, reversed(views.values()), strict=True)), STATE, INSTRUCTION), actions
    )


def test_open_arrives_as_each_vendor_means_it(tmp_path):
    """https://github.com/robocurve/inspect-robots/issues/89"""
    xarm, yam = Rig(), Rig("yam_bimanual")
    for opening, pulses in ((0, 0), (1, 850)):
        for rig in (xarm, yam):
            rig.follow_line(1, gripper=opening, velocity_m_s=(0, 0, 0))
            assert rig.twin.world.arms[0].opening == pytest.approx(opening, abs=0.05)
        assert xarm.asked("set_gripper_position")[-1]["pos"] == pulses
        assert yam.asked("move")[-1]["target"][6] == opening
    # We do not call the vendor's gripper action, but its units are those of drive_joint.
    arm = XARM.robot.arms[0].model_dump(mode="json") | {"gripper": {"joint": "drive_joint", "closed": 0.85, "open": 0}}
    arms = ActionSpace(load_robot_profile(write_profile(tmp_path, robot={"arms": [arm]})))
    assert arms.gripper_readings(np.ones(1)) == {"drive_joint": 0.0}
    assert arms.measure(np.zeros(8)).grippers == 1


def test_statistics_are_never_guessed_or_skipped(checkpoint):
    """https://github.com/huggingface/lerobot/issues/4415"""
    (checkpoint / "dataset_statistics.json").write_text(json.dumps({"mugs": statistics(), "plates": statistics()}))
    for key in (None, "mug"):
        with pytest.raises(CheckpointError, match="one of: mugs, plates"):
            Policy.load(checkpoint, statistics_key=key)
    bounds = Policy.load(checkpoint, statistics_key="mugs").statistics.action
    bounds = Bounds(q01=bounds.q01, q99=bounds.q99)
    np.testing.assert_allclose(bounds.denormalise(np.array([[-1], [1]])), [bounds.q01, bounds.q99], atol=1e-6)


def test_replayed_deltas_rebuild_a_large_motion_about_three_axes():
    """https://github.com/mani-skill/ManiSkill/issues/1138"""
    turns = Rotation.from_euler("xyz", np.linspace([np.pi, 0, 0], [np.pi + 2, 1.2, -2.5], 9))
    recorded = np.hstack([np.linspace([0.3, 0, 0.1], [0.5, 0.2, 0.4], 9), turns.as_quat()])[:, None]
    origin = ArmState(None, recorded[0], np.ones(1))
    targets = ARMS.targets(ARMS.actions(ArmState(None, recorded[1:], np.ones((8, 1))), origin), origin)
    np.testing.assert_allclose(targets[:, :3], recorded[1:, 0, :3])
    np.testing.assert_allclose(Rotation.from_rotvec(targets[:, 3:6]).as_matrix(), turns[1:].as_matrix(), atol=1e-9)


def test_sign_flips_and_the_roll_seam_leave_deltas_small_and_unchanged():
    """https://github.com/2toinf/X-VLA/issues/36"""
    rolls = (np.linspace(np.pi - 0.2, np.pi + 0.2, 21) + np.pi) % (2 * np.pi) - np.pi
    path = poses.from_numbers([[[0.4, 0, 0.2, roll, 0, 0]] for roll in rolls], "euler_xyz")
    path[..., 3:] *= np.random.default_rng(0).choice([-1, 1], (21, 1, 1))
    deltas = ARMS.actions(ArmState(None, path[1:], np.ones((20, 1))), ArmState(None, path[0], np.ones(1)))
    np.testing.assert_allclose(deltas, [[0, 0, 0, 0.02, 0, 0, 1]] * 20, atol=1e-9)


def test_shuffled_joints_give_the_same_state_and_a_missing_one_is_named():
    """https://github.com/ros/joint_state_publisher/issues/87"""
    schedule, random = ObservationSchedule(XARM), np.random.default_rng(0)
    observe(schedule, 0, {name: value for name, value in READINGS.items() if name != "joint4"})
    with pytest.raises(NoObservation, match="joint4"):
        schedule.next(0)
    for frame in range(1, 5):
        observe(schedule, frame, {str(name): READINGS[name] for name in random.permutation(list(READINGS))})
        assert schedule.next(frame * FRAME_NS).state.tolist() == list(READINGS.values())


def test_a_missing_topics_error_lists_those_that_exist(start, tmp_path):
    """https://github.com/realsenseai/realsense-ros/issues/3287"""
    cameras = [{"name": "wrist", "topic": "d405/color/image_rect_raw"}]
    script = """
import sys
from anchor_align_ros.nodes import doctor
from anchor_align_ros.robot.profile_files import load_robot_profile
doctor.load_robot_profile = lambda _: load_robot_profile("xarm7")
print(*doctor.examine(sys.argv[1], None, True, 1, None), sep="\\n")
"""
    command = start(sys.executable, "-c", script, write_profile(tmp_path, cameras=cameras))
    assert "/cameras/wrist/color/image_raw. Image topics that exist: /d405/color/image_rect_raw." in command.succeed()


def test_a_yam_parks_before_it_closes_and_holds_on_a_fault():
    """https://github.com/Positronic-Robotics/positronic/issues/782. test_yam_graph.py sends the real signals."""
    rig = Rig("yam_bimanual")
    rig.follow_line(0.6)
    rig.send_chunk(rig.line() * np.nan)
    rig.run(0.5)
    held_m = rig.twin.world.arms[0].tool_position_m
    rig.assert_stopped("NaN")
    np.testing.assert_allclose(rig.twin.world.arms[0].tool_position_m, held_m, atol=1e-3)
    rig.controller.close()
    rig.settle()
    np.testing.assert_allclose([arm.closed_at_rad for arm in rig.twin.vendors.values()], 0, atol=0.04)
    assert (rig.controller.farewell, rig.audit.violations) == (None, {})


def test_the_first_command_is_the_measured_pose_and_each_step_is_small():
    """https://github.com/xArm-Developer/xArm-Python-SDK/issues/78"""
    rig = Rig()
    start_m = rig.twin.world.arms[0].tool_position_m
    rig.send_chunk(rig.line((0, 0.9, 0), duration_s=0.1))
    rig.run(1)
    sent_mm = np.array([request["pose"][:3] for request in rig.asked("set_position")])
    np.testing.assert_allclose(rig.path_m[0], start_m, atol=1e-5)
    assert np.ptp(sent_mm[:, 1]) > 89
    assert np.linalg.norm(np.diff(sent_mm, axis=0), axis=1).max() < 10


def test_the_speed_error_is_latched_and_nothing_more_is_sent():
    """https://github.com/xArm-Developer/xarm_ros2/issues/112"""
    reckless = {"max_speed_m_s": 5, "max_acceleration_m_s2": 80, "max_lead_m": 1, "max_lead_rad": 3, "max_step_m": 1}
    rig = Rig(changed("xarm7", limits=reckless | {"max_joint_speed_rad_s": 9, "max_step_rad": 3}))
    rig.send_chunk(rig.line((0, 3, 0), duration_s=0.1).repeat(8, axis=0))
    rig.run(0.5)
    assert rig.xarm.err == 24, rig.fault
    rig.assert_stopped("C24")


def test_a_stall_is_followed_by_no_burst():
    """https://github.com/xArm-Developer/xArm-Python-SDK/issues/124"""
    rig = Rig()
    rig.follow_line(0.8)
    count = len(rig.commands)
    rig.clock.elapsed_ns += 100_000_000
    rig.tick()
    assert len(rig.asked("set_position")) == len(rig.commands) == count + 1
    rig.run(0.3)
    assert np.diff(rig.path_m[count - 1 :, 1]).max() < 0.1 * 0.01 * 1.1


def test_state_at_5_hz_is_refused_with_its_fix():
    """https://github.com/xArm-Developer/xarm_ros2/issues/2"""
    cell = Cell(XARM)
    cell.twin.vendors["xarm"].report_type = "normal"
    cell.connect()
    assert cell.controller.mode == Mode.CLOSED
    assert "5 Hz" in cell.controller.farewell
    assert "report_type:=dev" in cell.controller.farewell


def test_a_gripper_reading_that_never_changes_or_goes_silent_is_noticed():
    """https://github.com/xArm-Developer/xarm_ros/issues/151"""
    for values, rate_hz, words in (([0.0] * 4, 2, "never changes"), ([], 0, "silent")):
        [finding] = check_vendor_gripper("drive_joint", values, rate_hz)
        assert (finding.level, words in finding.message) == ("warning", True)
    assert not list(check_vendor_gripper("drive_joint", [0.1, 0.2], 10))
    rig = Rig()
    rig.xarm._on_get_gripper_position = lambda _: {"data": 850.0}
    rig.follow_line(2.6, gripper=0, velocity_m_s=(0, 0, 0))
    assert "never changed" in rig.controller.warning


@pytest.mark.parametrize(("member", "value", "cause"), [("mode", 0, "mode 0"), ("queues_targets", True, "queues")])
def test_a_wrong_mode_or_a_growing_queue_is_a_fault(member, value, cause):
    """https://github.com/xArm-Developer/xArm-Python-SDK/issues/40"""
    rig = Rig()
    setattr(rig.xarm, member, value)
    rig.follow_line(0.2)
    rig.assert_stopped(cause)


@pytest.mark.parametrize(("code", "cause"), [(2, "singularity (status 2"), (5, "collision (status 5")])
def test_servo_gets_its_command_type_first_and_its_halts_are_reported(code, cause):
    """https://github.com/moveit/moveit2/issues/3411"""
    rig = Rig("xarm7_servo")
    rig.follow_line(0.4)
    servo = rig.twin.vendors["servo"]
    assert rig.asked("pose")
    assert servo.ignored_commands == 0
    servo.code = code
    rig.run(0.02)
    rig.assert_stopped(cause)
