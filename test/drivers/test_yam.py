import numpy as np
import pytest

from anchor_align_ros.control.controller import Mode

from arm_rig import Rig


@pytest.fixture
def rig():
    rig = Rig("yam_bimanual")
    rig.follow_line(0.6)
    rig.left, rig.right = rig.twin.vendors.values()
    return rig


def test_a_fault_on_one_arm_holds_the_other_and_closing_does_not_drop_it(rig):
    rig.left.fail_motor()
    rig.tick()
    rig.assert_stopped("left YAM: a motor")
    rig.controller.close()
    rig.settle()
    assert "left YAM" in rig.controller.farewell
    assert rig.right.guard.has_torque()


def test_stopping_and_starting_do_not_lower_an_arm_that_sags(rig):
    heights_m = []
    for _ in range(4):
        rig.controller.stop()
        rig.run(0.6)
        heights_m.append(rig.twin.world.arms[0].tool_position_m[2])
        rig.enable()
    assert rig.path_m[-1, 2] - heights_m[-1] > 0.002
    assert np.ptp(heights_m) < 0.0005


@pytest.mark.parametrize("source", ["measured", "commanded"])
def test_a_policy_that_asks_for_no_motion_does_not_let_the_arms_sink(source):
    rig = Rig("yam_bimanual")
    rig.targets_are_commands, arm = source == "commanded", rig.twin.world.arms[0]
    assert 0.01 < np.abs(rig.controller.driver.sag_rad).max() < 0.027
    start_m = arm.tool_position_m
    for _ in range(25):
        origin = rig.controller.commanded() if rig.targets_are_commands else rig.controller.measured
        rig.send_chunk(rig.controller.arms.targets(np.zeros((8, 14)), origin), 0.1)
        rig.run(0.2)
    np.testing.assert_allclose(arm.tool_position_m, start_m, atol=0.001)


def test_a_stop_during_parking_keeps_the_torque(rig):
    rig.controller.close()
    rig.run(1)
    assert rig.mode == Mode.PARKING
    rig.controller.stop()
    rig.settle()
    assert (rig.mode, rig.controller.farewell) == (Mode.CLOSED, "Parking was stopped.")
    assert rig.left.guard.has_torque()


def test_a_run_that_never_moved_the_arms_does_not_move_them_to_close():
    rig = Rig("yam_bimanual", is_enabled=False)
    rig.controller.close()
    rig.settle()
    assert rig.requests == []
    assert "not parked" in rig.controller.farewell


def test_a_parked_arm_comes_home_again(rig):
    rig.controller.stop()
    for request, joints in ((rig.controller.park, 0), (rig.controller.home, rig.profile.robot.arms[0].home)):
        request()
        rig.settle()
        assert np.abs(rig.controller.measured.joints - joints).max() < 0.04
    assert rig.audit.violations == {}


def test_the_gripper_is_ramped(rig):
    rig.follow_line(0.8, gripper=0)
    openings = [request["target"][6] for request in rig.asked("move")[::2]]
    assert openings[-1] == 0
    assert np.abs(np.diff(openings)).max() < 0.03


@pytest.mark.parametrize("target", [[np.nan] * 7, [0] * 6, [0, 0, 0, 0, 0, 0, 1], [0, 1.49, 1.36, -1.44, 0, 0, np.nan]])
def test_the_worker_refuses_what_i2rt_would_obey(target):
    twin = Rig("yam_bimanual", is_enabled=False).twin.vendors["can_follower_l"]
    held = twin.guard.target.copy()
    with pytest.raises(ValueError, match="target"):
        twin.guard.handle("move", {"target": target})
    np.testing.assert_array_equal(twin.guard.target, held)


def test_a_blocked_arm_stops_pressing_and_is_not_parked_through_what_blocks_it(rig):
    arm = rig.twin.world.arms[0]
    arm.jam()
    rig.follow_line(1.6, velocity_m_s=(0, 0.15, 0))
    rig.assert_stopped("does not follow")
    rig.run(0.5)
    assert np.abs(rig.left.guard.target[:3] - arm.joints[:3]).max() < 0.051
    count = rig.audit.commands
    rig.controller.close()
    rig.settle()
    assert (rig.audit.commands, rig.left.guard.has_torque()) == (count, True)
    assert "in its way" in rig.controller.farewell


def test_an_arm_with_a_heavy_load_gives_way_only_once(rig):
    rig.twin.world.data.body("left/hand").xfrc_applied[2] = -20
    rig.controller.stop()
    rig.run(2)
    height_m = rig.twin.world.arms[0].tool_position_m[2]
    rig.run(2)
    assert rig.twin.world.arms[0].tool_position_m[2] == pytest.approx(height_m, abs=0.001)
