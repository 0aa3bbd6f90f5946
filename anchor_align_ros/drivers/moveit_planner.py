"""Collision-free homing paths from moveit_py, which runs in a process of its own: planning must not stall the arm.

It only plans. The arm node checks the path again, and drives it within its own limits.
"""

import signal
from collections.abc import Generator
from typing import Any

import numpy as np

from anchor_align_ros.control.driver import Clock
from anchor_align_ros.drivers.link import LinkServer, domain_address
from anchor_align_ros.drivers.transport import Peer, Transport
from anchor_align_ros.errors import ArmFault

PLANNER_LINK = "planner"
_PLANNING_TIMEOUT_S = 15.0


class MoveItPlanner:
    """The arm node's end."""

    def __init__(self, transport: Transport, clock: Clock):
        self._peer = Peer("The MoveIt planner", transport, clock, _PLANNING_TIMEOUT_S)

    def plan(self, start: np.ndarray, goal: np.ndarray) -> Generator[None, None, np.ndarray]:
        if self._peer.transport.missing(["plan"]):
            raise ArmFault("The MoveIt planner is not running. Start xarm7_moveit.launch.py, or use direct homing.")
        reply = yield from self._peer.ask("plan", _PLANNING_TIMEOUT_S, start=start[0].tolist(), goal=goal[0].tolist())
        return np.array(reply["path"])[:, None]


class PlanningService:
    """moveit_py's end."""

    def __init__(self, group: str):
        from moveit.planning import MoveItPy

        self._group = group
        # The scene's service must stay move_group's.
        self._moveit = MoveItPy(node_name="anchor_align_planner", provide_planning_service=False)
        self._component = self._moveit.get_planning_component(group)

    def handle(self, _service: str, request: dict[str, Any]) -> dict[str, Any]:
        # Obstacles that move_group got before we started are on no topic any more.
        if not self._moveit.get_planning_scene_monitor().request_planning_scene_state("/get_planning_scene"):
            raise ArmFault("move_group did not give it the planning scene, so it knows no obstacle")
        self._component.set_start_state(robot_state=self._state(request["start"]))
        self._component.set_goal_state(robot_state=self._state(request["goal"]))
        plan = self._component.plan()
        if not plan:
            raise ArmFault(f"it found no free path (MoveIt's error code {plan.error_code.val})")
        waypoints = [plan.trajectory[index] for index in range(len(plan.trajectory))]
        return {"path": [list(map(float, state.get_joint_group_positions(self._group))) for state in waypoints]}

    def _state(self, joints: list[float]) -> Any:
        from moveit.core.robot_state import RobotState

        state = RobotState(self._moveit.get_robot_model())
        state.set_to_default_values()  # the gripper open, where it is widest
        state.set_joint_group_positions(self._group, np.array(joints))
        state.update()
        return state


def serve(group: str) -> None:
    LinkServer(domain_address(PLANNER_LINK), PlanningService(group).handle, exclusive=False).start()
    signal.pause()
