import numpy as np
import pytest

from anchor_align_ros.control.controller import Mode
from anchor_align_ros.control.watchdog import Heartbeat
from anchor_align_ros.robot import poses

from arm_rig import Rig, changed


def speeds_m_s(rig):
    return np.diff(rig.path_m[:, 1]) * 100


@pytest.mark.parametrize("name", ["xarm7", "xarm7_joints", "xarm7_servo"])
@pytest.mark.parametrize("latency_s", [0, 0.1, 0.25])
def test_the_arm_keeps_the_speed_that_the_policy_asks_for(name, latency_s):
    """Each chunk starts at the measured arm, which lags. Skipping by the clock alone would slow it by a third."""
    rig = Rig(name)
    rig.follow_line(2, latency_s)
    np.testing.assert_allclose(speeds_m_s(rig)[100:], 0.1, rtol=0.1)
    assert rig.controller.run.ticks_waited == 0


def test_a_chunk_that_was_observed_while_the_arm_waited_plays_from_its_start():
    rig = Rig()
    rig.send_chunk(rig.line(), latency_s=0.05)
    rig.run(1.2)
    start_m = rig.path_m[-1]
    rig.send_chunk(np.concatenate([out := rig.line((0, 0.1, 0), duration_s=0.4), out[::-1]])[:-1], latency_s=0.45)
    rig.run(1.7)
    assert (rig.path_m - start_m)[:, 1].max() > 0.035


def test_a_change_of_plan_is_blended():
    rig = Rig()
    rig.follow_line(1)
    rig.send_chunk(rig.line((0.1, 0, 0)), 0.1)
    raw_m = []
    rig.run(0.6, lambda: raw_m.append(rig.sent.raw[0, :3]))
    assert np.abs(np.diff(raw_m, 2, axis=0)).max() * 100**2 < 6  # an abrupt switch would be over 100 m/s2


def test_a_turn_through_the_seam_takes_the_short_way():
    rig = Rig()
    targets = rig.line((0, 0, 0))
    targets[:, 3:6] = [[np.pi + 0.02 * step * (-1) ** step, 0, 0] for step in range(8)]
    targets[1::2, 3] -= 2 * np.pi
    rig.send_chunk(targets)
    rig.run(1)
    turns = poses.motion_between(rig.commands[0].tool_poses, np.array([sent.tool_poses for sent in rig.commands]))
    assert 0.03 < np.abs(turns[..., 3:]).max() < 0.15


def test_a_chunk_that_is_too_fast_is_slowed_and_still_arrives():
    rig = Rig()
    rig.send_chunk(targets := rig.line((0, 0.7, 0), duration_s=0.3))
    rig.run(1.5)
    np.testing.assert_allclose(rig.path_m[-1], targets[-1, :3], atol=1e-3)
    assert rig.audit.violations == {}


@pytest.mark.parametrize("name", ["xarm7", "xarm7_joints", "yam_bimanual"])
def test_an_arm_that_presses_on_a_wall_slides_along_it(name):
    wall_m = 0.25 if "yam" in name else 0.03
    rig = Rig(changed(name, limits={"workspace_max_m": (0.55, wall_m, 0.45)}))
    rig.follow_line(2, velocity_m_s=(0.04, 0.04, 0))
    assert rig.mode == Mode.RUNNING
    assert rig.path_m[-1, 1] == pytest.approx(wall_m, abs=0.008)
    assert rig.path_m[-1, 0] - rig.path_m[-50, 0] > 0.008
    assert rig.audit.violations == {}


def test_chunks_from_before_enabling_and_out_of_order_are_dropped():
    rig = Rig(is_enabled=False)
    rig.send_chunk(rig.line(), latency_s=0.6)
    rig.enable()
    rig.run(0.4)
    now_ns = rig.clock.stamp_ns()
    rig.controller.take_chunk(now_ns, rig.line((0, 0, 0)))
    for stamp_ns in (now_ns, now_ns - 10**7):
        rig.controller.take_chunk(stamp_ns, rig.line())
    rig.run(0.5)
    assert (rig.controller.run.chunks_played, rig.controller.run.chunks_dropped) == (1, 3)
    assert np.ptp(rig.path_m, axis=0).max() < 1e-4


def test_a_new_instruction_ends_the_plan_and_drops_what_was_observed_before():
    rig = Rig()
    rig.follow_line(0.6)
    rig.send_chunk(rig.line(), latency_s=0.1)
    rig.run(0.02)
    rig.has_cameras = False
    since_ns = rig.clock.stamp_ns()
    rig.run(0.4, lambda: rig.controller.watchdog.hear(Heartbeat(rig.clock.stamp_ns(), instruction_since_ns=since_ns)))
    assert rig.mode == Mode.RUNNING
    assert rig.controller.run.chunks_dropped == 1
    assert speeds_m_s(rig)[-1] < 1e-3


def test_a_wavering_gripper_is_moved_once():
    rig = Rig()
    for opening in (0.5, 0.3, 0.45, 0.55, 0.35, 0.58, 0.2):
        rig.follow_line(0.2, gripper=opening, velocity_m_s=(0, 0, 0))
    assert [request["pos"] for request in rig.asked("set_gripper_position")] == [0]


def test_a_continuous_gripper_follows_clear_changes_and_reaches_its_ends():
    rig = Rig(changed("xarm7", playback={"gripper": "continuous"}))
    for opening in (0.6, 0.65, 0.55, 0.14, 0.05):
        rig.follow_line(0.4, gripper=opening, velocity_m_s=(0, 0, 0))
    assert [request["pos"] for request in rig.asked("set_gripper_position")] == [510, 119, 0]
