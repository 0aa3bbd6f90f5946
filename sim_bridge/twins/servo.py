"""MoveIt Servo and the trajectory controller, over the twin of an xArm7."""

from collections import deque
from typing import Any

import numpy as np

from anchor_align_ros.robot import poses
from anchor_align_ros.robot.arms import Placement
from anchor_align_ros.robot.kinematics import Kinematics, placement_matrix
from sim_bridge.twins.audit import Audit
from sim_bridge.twins.world import World
from sim_bridge.twins.xarm import XArmTwin

Fields = dict[str, Any]
_LAG_S = 0.08
_COMMAND_TIMEOUT_S = 0.1
_POSE_COMMANDS = 2


class ServoTwin:
    def __init__(self, world: World, xarm: XArmTwin, audit: Audit):
        [self._arm], [arm], model = world.arms, world.profile.robot.arms, world.profile.robot.model
        assert model is not None
        self._xarm, self._audit, self._world_from_base = xarm, audit, placement_matrix(arm.base)
        self._kinematics = Kinematics(model, [Placement()])
        self.reset()

    def reset(self) -> None:
        self.code, self.command_type, self.is_paused, self.ignored_commands = 0, None, False, 0
        self.vendor_readings: dict[str, float] = {}
        self._joints = self._goal = self._arm.joints
        self._xarm.start_ros2_control()
        self._command_age_s = 0.0
        self._reports: deque[Fields] = deque(maxlen=20)

    def handle(self, service: str, request: Fields) -> Fields:
        if service == "reports":
            reports, self._reports = list(self._reports), deque(maxlen=20)
            return {"reports": reports}
        if service == "switch_command_type":
            self.command_type = request["command_type"]
        elif service == "pause_servo":
            self.is_paused, self._goal = request["data"], self._joints
            self._audit.stopped()
        elif service == "joints":
            self._goal, self._command_age_s = np.array(request["angles"]), 0.0
            self._audit.commanded_joints(0, self._goal)
        elif service == "pose" and self.command_type == _POSE_COMMANDS and not self.is_paused:
            pose = np.array([request["pose"]])
            self._goal, self._command_age_s = self._kinematics.solve(pose, self._goal[None], rounds=2)[0], 0.0
            self._audit.commanded_pose(self._world_from_base @ poses.to_matrices(pose[0]))
        else:
            self.ignored_commands += 1
        return {"success": True}

    def step(self, period_s: float) -> None:
        self._command_age_s += period_s
        if self._command_age_s < _COMMAND_TIMEOUT_S and (self.is_paused or self.code not in (2, 5)):
            self._joints = self._joints + (self._goal - self._joints) * period_s / _LAG_S
        if self._xarm.state > 2:  # its controllers restart from the measured joints
            self._joints = self._arm.joints
        self._xarm.follow(self._joints)
        self._reports.append({"readings": self._xarm.vendor_readings})
        if not self.is_paused:
            self._reports.append({"code": self.code, "message": f"code {self.code}"})
