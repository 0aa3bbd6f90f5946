import numpy as np
import pytest
import yaml

from anchor_align_ros.config_files import CONFIG_FOLDER
from anchor_align_ros.control.controller import Mode
from anchor_align_ros.drivers import xarm
from anchor_align_ros.errors import ArmFault
from anchor_align_ros.nodes.ros_transports import XARM_SERVICE_TYPES
from anchor_align_ros.robot.profile_files import load_robot_profile
from sim_bridge.twins.cell import Cell

from arm_rig import Rig, changed


def test_the_shipped_parameters_turn_on_each_service_that_we_call():
    parameters = yaml.safe_load((CONFIG_FOLDER / "xarm_driver.yaml").read_text())["ufactory_driver"]["ros__parameters"]
    assert parameters["services"] == dict.fromkeys(xarm.SERVICES, True)
    assert set(XARM_SERVICE_TYPES) == set(xarm.SERVICES)
    assert parameters["report_type"] == "dev"


@pytest.mark.parametrize(
    ("name", "mode", "service"), [("xarm7", 7, "set_position"), ("xarm7_joints", 6, "set_servo_angle")]
)
def test_the_start_sequence_is_the_vendors(name, mode, service):
    rig = Rig(name)
    sequence = [(name, request.get("data")) for name, request in rig.requests if "gripper" not in name]
    assert sequence == [("motion_enable", 1), ("set_mode", mode), ("set_state", 0), (service, None)]


def test_commands_are_in_millimetres_with_the_limits_as_the_firmwares_own():
    [request] = Rig().asked("set_position")
    np.testing.assert_allclose(request["pose"][:3], [400, 0, 227.8 + 172], atol=0.2)  # its TCP is the flange
    assert abs(request["pose"][3]) == pytest.approx(np.pi, abs=1e-3)
    assert (request["speed"], request["acc"], request["wait"]) == (250, 2000, False)


@pytest.mark.parametrize("offset", [[0.0] * 6, [0, 0, 172.0, 0, 0, 0], [10.0, 0, 100, 0, 0.2, 1]])
def test_neither_a_tcp_offset_nor_the_factory_calibration_makes_a_still_arm_drift(offset):
    rig = Rig(is_enabled=False)
    rig.xarm.offset, rig.xarm.calibration_error_mm = offset, [2.0, -1, 3]
    rig.run(0.1)
    start_m = rig.twin.world.arms[0].tool_position_m
    rig.enable()
    rig.follow_line(2, velocity_m_s=(0, 0, 0))
    assert rig.mode == Mode.RUNNING
    np.testing.assert_allclose(rig.twin.world.arms[0].tool_position_m, start_m, atol=2e-4)


def test_a_pose_that_its_joints_cannot_explain_is_refused():
    cell = Cell(load_robot_profile("xarm7"))
    cell.twin.vendors["xarm"].calibration_error_mm = [0, 0, 120]
    cell.connect()
    assert cell.controller.mode == Mode.CLOSED
    assert "120 mm" in cell.controller.farewell


def test_a_missing_service_is_named_with_its_fix():
    cell = Cell(load_robot_profile("xarm7"))
    cell.transports["xarm"].missing = lambda _: ["/xarm/get_gripper_position"]
    cell.twin.step = lambda: None
    cell.connect()
    assert "/xarm/get_gripper_position" in cell.controller.farewell
    assert "xarm_driver.yaml" in cell.controller.farewell


def test_recovery_clears_the_error_and_restarts_from_the_measured_pose():
    rig = Rig()
    rig.follow_line(0.6)
    rig.xarm.raise_error(31)
    rig.run(0.25)
    rig.assert_stopped("C31: a collision")
    rig.controller.clear()
    rig.settle()
    services = [service for service, _ in rig.requests[-4:]]
    assert (services, rig.xarm.state) == (["clean_error", "clean_warn", "motion_enable", "clean_gripper_error"], 4)
    rig.enable()
    np.testing.assert_allclose(rig.path_m[-1], rig.twin.world.arms[0].tool_position_m, atol=1e-4)


def test_an_error_whose_cause_remains_is_latched_again():
    rig = Rig(is_enabled=False)
    rig.xarm.raise_error(1)
    rig.xarm._on_clean_error = lambda _: None
    rig.run(1)
    rig.controller.clear()
    rig.run(2)
    assert rig.mode == Mode.FAULT
    assert "emergency stop" in rig.fault


def test_firmware_that_lacks_the_mode_is_named():
    rig = Rig(is_enabled=False)
    rig.xarm._on_set_mode = lambda _: None
    with pytest.raises(ArmFault, match=r"firmware 1\.11"):
        rig.enable()


def test_a_driver_that_freezes_gets_no_backlog_and_then_its_stop():
    rig = Rig(changed("xarm7"))
    rig.follow_line(0.6)
    count, rig.transports["xarm"].is_frozen = rig.audit.commands, True
    rig.run(0.25)
    assert "did not answer set_position" in rig.fault
    rig.run(1)
    rig.transports["xarm"].is_frozen = False
    rig.run(0.1)
    assert rig.audit.commands - count <= 5
    assert rig.xarm.state == 4


def test_a_gripper_that_has_a_fault_at_the_start_can_be_cleared():
    cell = Cell(load_robot_profile("xarm7"))
    cell.twin.vendors["xarm"].gripper_has_fault = True
    cell.connect()
    cell.run(0.5)
    assert "gripper has a fault" in cell.controller.fault
    cell.controller.clear()
    cell.run_while(Mode.RECOVERING)
    cell.enable()


def test_no_gripper_command_goes_out_before_the_sdk_knows_the_mode():
    rig = Rig(is_enabled=False)
    rig.controller.release()
    while rig.xarm.mode != 6:
        rig.tick()
    rig.run(0.25)
    assert rig.asked("set_gripper_position") == []
    rig.settle()
    assert len(rig.asked("set_gripper_position")) == 1


@pytest.mark.parametrize("code", [3, 0])
def test_a_stop_that_is_refused_or_ignored_is_repeated(code):
    rig = Rig()
    obey, rig.xarm._on_set_state = rig.xarm._on_set_state, lambda _: {"ret": code}
    rig.controller.stop()
    rig.run(0.1)
    assert rig.xarm.state != 4
    rig.xarm._on_set_state = obey
    rig.run(0.2)
    assert rig.xarm.state == 4


def test_a_paused_arm_is_a_fault():
    rig = Rig()
    rig.xarm.handle("set_state", {"data": 3})
    rig.tick()
    rig.assert_stopped("state 3")
