"""MoveIt cannot be installed here, so these run against stand-ins that follow its source."""

import sys
from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest

from anchor_align_ros.control.controller import Mode
from anchor_align_ros.drivers.moveit_planner import MoveItPlanner, PlanningService
from sim_bridge.twins.cell import LocalTransport

from arm_rig import Rig


class RobotState:
    def __init__(self, _model=None, joints=None):
        self.joints = joints

    def set_joint_group_positions(self, group, joints):
        self.joints = joints

    def get_joint_group_positions(self, group):
        return self.joints

    set_to_default_values = update = lambda self: None


class MoveItPy:
    detour = None  # what is added halfway; None for no path at all

    def __init__(self, node_name, provide_planning_service=True):
        self.serves_the_scene = provide_planning_service
        self.error_code = SimpleNamespace(val=-1)

    def get_planning_component(self, group):
        return self

    get_robot_model = get_planning_scene_monitor = lambda self: self

    def request_planning_scene_state(self, service_name):
        if self.serves_the_scene:
            raise RuntimeError("requestPlanningSceneState() to self-provided service")
        return True

    def set_start_state(self, robot_state):
        self.start = robot_state

    def set_goal_state(self, robot_state):
        self.goal = robot_state

    def plan(self):
        if self:
            middle = RobotState(joints=(self.start.joints + self.goal.joints) / 2 + self.detour)
            self.trajectory = [self.start, middle, self.goal]
        return self

    def __bool__(self):
        return self.detour is not None


@pytest.fixture
def home_by_way_of(monkeypatch):
    monkeypatch.setitem(sys.modules, "moveit.planning", SimpleNamespace(MoveItPy=MoveItPy))
    monkeypatch.setitem(sys.modules, "moveit.core.robot_state", SimpleNamespace(RobotState=RobotState))

    def home_by_way_of(detour):
        monkeypatch.setattr(MoveItPy, "detour", detour)
        clock = SimpleNamespace(steady_s=lambda: 0)
        rig = Rig("xarm7_servo", planner=MoveItPlanner(LocalTransport(PlanningService("xarm7")), clock))
        rig.follow_line(1)
        rig.controller.stop()
        rig.run(0.5)
        rig.commands.clear()
        rig.controller.home()
        rig.settle()
        return rig

    return home_by_way_of


def test_a_planned_path_is_followed_closely_and_within_the_limits(home_by_way_of):
    rig = home_by_way_of(np.array([0, 0, 0, 0.3, 0, 0, 0]))
    joints = np.array([command.joints[0] for command in rig.commands])
    assert joints[:, 3].max() > (joints[0, 3] + joints[-1, 3]) / 2 + 0.29
    np.testing.assert_allclose(joints[-1], rig.profile.robot.arms[0].home, atol=0.005)
    assert (rig.mode, rig.audit.violations) == (Mode.DISABLED, {})


@pytest.mark.parametrize(("detour", "cause"), [(None, "no free path"), (np.eye(7)[1], "MoveIt planned is not safe")])
def test_the_arm_stays_without_a_plan_or_with_one_that_leaves_the_workspace(home_by_way_of, detour, cause):
    rig = home_by_way_of(detour)
    assert cause in rig.fault
    assert rig.commands == []


def test_servo_slowing_down_is_only_a_warning_and_its_silence_a_fault():
    rig = Rig("xarm7_servo")
    servo = rig.twin.vendors["servo"]
    servo.code = 4
    rig.follow_line(0.4)
    assert rig.mode == Mode.RUNNING
    assert "status 4" in rig.controller.warning
    servo.is_paused = True
    rig.run(0.3)
    rig.assert_stopped("no status")


def test_the_xarms_own_error_is_a_fault_though_servo_never_notices():
    rig = Rig("xarm7_servo")
    rig.xarm.raise_error(31)
    rig.follow_line(0.4, velocity_m_s=(0, 0.01, 0))
    rig.assert_stopped("C31")
    rig.controller.clear()
    rig.settle()
    assert (rig.mode, rig.xarm.err, rig.xarm.state) == (Mode.DISABLED, 0, 4)
    rig.enable()
    rig.follow_line(1)
    assert rig.twin.world.arms[0].tool_position_m[1] > 0.04


def test_a_lost_gripper_reply_can_be_cleared():
    rig = Rig("xarm7_servo")
    transport = rig.transports["xarm"]
    call = transport.call
    transport.call = lambda service, **request: Future() if "pos" in request else call(service, **request)
    rig.follow_line(0.6)
    rig.assert_stopped("did not answer set_gripper_position")
    rig.controller.clear()
    rig.run(1.5)
    assert rig.mode == Mode.DISABLED
