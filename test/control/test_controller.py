import numpy as np
import pytest

from anchor_align_ros.control.controller import Mode
from anchor_align_ros.control.watchdog import Heartbeat
from anchor_align_ros.errors import ArmFault

from arm_rig import Rig, changed

ALL = ["xarm7", "xarm7_joints", "xarm7_servo", "yam_bimanual"]


def moving(name="xarm7", **options):
    rig = Rig(name, **options)
    rig.follow_line(0.6)
    assert np.ptp(rig.path_m[:, 1]) > 0.02
    return rig


def place(rig, joints):
    """As if someone had guided the arm there."""
    rig.twin.world.arms[0].place(np.array(joints))
    for vendor in rig.twin.vendors.values():
        vendor.reset()
    rig.run(0.3)


@pytest.mark.parametrize("name", ALL)
def test_nothing_is_asked_of_an_arm_before_it_is_enabled(name):
    rig = Rig(name, is_enabled=False)
    rig.follow_line(0.6)
    assert (rig.mode, rig.requests) == (Mode.DISABLED, [])


@pytest.mark.parametrize("name", ALL)
def test_a_dry_run_plays_chunks_and_sends_nothing(name):
    rig = moving(name, dry_run=True)
    rig.follow_line(2, gripper=0)
    assert rig.mode == Mode.RUNNING
    for request in ("stop", "home", "release", "close"):
        getattr(rig.controller, request)()
        rig.settle()
    assert (rig.mode, rig.requests) == (Mode.CLOSED, [])


@pytest.mark.parametrize("name", ALL)
def test_a_stop_is_sent_at_once_and_the_arm_can_go_on_afterwards(name):
    rig = moving(name)
    rig.controller.stop()
    assert all(stops_s[-1] == rig.clock.steady_s() for stops_s in rig.audit.stops_s)
    count = rig.audit.commands
    rig.follow_line(0.6)
    assert (rig.mode, rig.audit.commands) == (Mode.DISABLED, count)
    stopped_m = rig.path_m[-1]
    rig.enable()
    rig.follow_line(0.6)
    assert rig.path_m[-1, 1] - stopped_m[1] > 0.02
    assert rig.audit.violations == {}


def test_a_stop_during_the_start_sequence_leaves_the_arm_stopped():
    rig = Rig(is_enabled=False)
    rig.controller.enable()
    rig.tick()
    rig.controller.stop()
    rig.follow_line(0.4)
    assert (rig.mode, rig.xarm.state, rig.audit.commands) == (Mode.DISABLED, 4, 0)


def test_a_fault_stays_until_it_is_cleared_and_clearing_does_not_enable():
    rig = moving()
    rig.send_chunk(rig.line() * np.nan)
    rig.run(0.02)
    rig.assert_stopped("NaN")
    rig.controller.stop()
    for request in (rig.controller.enable, rig.controller.home, rig.controller.release):
        with pytest.raises(ArmFault, match=r"latched.*NaN"):
            request()
    rig.controller.clear()
    rig.settle()
    assert (rig.mode, rig.fault, rig.xarm.state) == (Mode.DISABLED, None, 4)


@pytest.mark.parametrize(
    ("heartbeat", "cause"),
    [
        (None, "not reported"),
        (Heartbeat(-(10**9), problem="there is no instruction"), "no instruction"),
        (Heartbeat(10**12), "future"),
        (Heartbeat(0, problem="NaN", has_failed=True), "failed: NaN"),
    ],
)
def test_enabling_needs_a_policy_that_sees(heartbeat, cause):
    rig = Rig(is_enabled=False)
    rig.controller.watchdog.heartbeat = heartbeat
    with pytest.raises(ArmFault, match=cause):
        rig.controller.enable()
    assert rig.mode == Mode.DISABLED


def test_a_model_that_hangs_is_a_fault_within_the_timeout():
    rig = moving()
    rig.run(rig.profile.limits.chunk_timeout_s - 0.1)
    rig.assert_stopped("chunk_timeout_s")


def test_a_chunk_that_is_too_old_is_a_fault():
    rig = Rig()
    rig.send_chunk(rig.line(), latency_s=1.6)
    rig.run(1.62)
    rig.assert_stopped("max_chunk_age_s")


@pytest.mark.parametrize("jump_s", [-3600, -0.2, 0.2, 3600])
def test_a_clock_that_jumps_is_a_fault_from_which_the_arm_recovers(jump_s):
    rig = moving()
    rig.clock.offset_ns += round(jump_s * 1e9)
    rig.tick()
    rig.assert_stopped("clock jumped")
    rig.controller.clear()
    rig.settle()
    rig.enable()
    rig.follow_line(0.6)
    assert rig.controller.run.chunks_played >= 2


@pytest.mark.parametrize("name", ["xarm7", "yam_bimanual"])
def test_commands_never_run_away_from_a_blocked_arm(name):
    rig = moving(name)
    rig.twin.world.arms[0].jam()
    rig.send_chunk(rig.line((0, 0.1, 0), duration_s=1.2))
    rig.run(1.7)
    rig.assert_stopped("does not follow")
    lead_m = np.linalg.norm(rig.path_m - rig.twin.world.arms[0].tool_position_m, axis=1)[-100:]
    assert lead_m.max() < rig.profile.limits.max_lead_m + 0.002


def test_a_joint_target_that_jumps_is_refused_even_if_the_tool_would_stay():
    rig = Rig("xarm7_joints")
    targets = rig.line((0, 0, 0))
    targets[5:, [0, 2]] += 0.7, -0.7
    targets[5:, :7] = rig.controller.arms.kinematics.solve(rig.controller.measured.tool_poses, targets[5:6, :7])
    rig.send_chunk(targets)
    rig.run(0.02)
    rig.assert_stopped("joint to jump")


@pytest.mark.parametrize("name", ALL)
def test_homing_is_slow_and_arrives(name):
    rig = moving(name)
    rig.follow_line(1, gripper=0)
    rig.controller.stop()
    rig.run(0.5)
    rig.commands.clear()
    rig.controller.home()
    rig.settle()
    homes = [arm.home for arm in rig.profile.robot.arms]
    np.testing.assert_allclose(rig.controller.measured.joints, homes, atol=0.03)
    assert np.linalg.norm(np.diff(rig.path_m, axis=0), axis=1).max() * 100 <= 0.4 * 0.25
    assert (rig.mode, rig.audit.violations) == (Mode.DISABLED, {})
    assert rig.controller.measured.grippers[0] < 0.1  # it keeps hold of what it carries
    rig.controller.release()
    rig.settle()
    assert rig.controller.measured.grippers[0] > 0.95


def test_an_arm_outside_the_workspace_cannot_be_enabled_but_can_come_home():
    rig = Rig(is_enabled=False)
    place(rig, [0, -0.247, 0, 1.8, 0, 1.156, 0])
    with pytest.raises(ArmFault, match="outside its limits"):
        rig.controller.enable()
    rig.controller.home()
    rig.settle()
    rig.enable()
    assert rig.audit.violations == {}


def test_homing_is_refused_if_its_path_would_leave_the_workspace():
    rig = Rig(changed("xarm7", limits={"workspace_min_m": (-0.65, -0.35, 0.005)}), is_enabled=False)
    place(rig, [2.6, -0.247, 0, 0.909, 0, 1.156, 0])
    with pytest.raises(ArmFault, match=r"path home .*workspace_max_m in y"):
        rig.controller.home()
    assert (rig.mode, rig.requests) == (Mode.DISABLED, [])


def test_an_arm_that_is_guided_by_hand_is_left_alone():
    rig = Rig(is_enabled=False)
    rig.xarm.mode, rig.xarm.state = 2, 2
    rig.run(1)
    rig.controller.close()
    rig.settle()
    assert (rig.mode, rig.requests, rig.controller.farewell) == (Mode.CLOSED, [], None)


@pytest.mark.parametrize(("name", "speed_m_s"), [("xarm7", 0.02), ("xarm7_servo", 0.02), ("yam_bimanual", 0.04)])
def test_a_blocked_arm_is_noticed_under_slow_deltas(name, speed_m_s):
    rig = Rig(name)
    rig.twin.world.arms[0].jam()
    rig.follow_line(3, velocity_m_s=(0, speed_m_s, 0))
    rig.assert_stopped("does not follow")


@pytest.mark.parametrize("name", ["xarm7", "yam_bimanual"])
def test_a_stall_does_not_pass_for_arriving_home(name):
    rig = moving(name)
    rig.controller.stop()
    rig.run(0.5)
    rig.controller.home()
    rig.run(0.5)
    rig.clock.elapsed_ns += 310_000_000
    rig.settle()
    np.testing.assert_allclose(rig.controller.measured.joints[0], rig.profile.robot.arms[0].home, atol=0.03)
