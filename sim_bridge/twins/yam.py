"""i2rt's robot object over a MuJoCo arm, behind the same guard that a real worker puts before it."""

from typing import Any

import numpy as np

from anchor_align_ros.drivers.yam_worker import YamArm
from sim_bridge.twins.audit import Audit
from sim_bridge.twins.world import SimulatedArm, World

_WIDENED_RAD, _FATAL_RAD = 0.15, 0.1


class I2rtRobot:
    """The part of i2rt's MotorChainRobot that the worker uses. Targets go straight to its PD loop."""

    def __init__(self, arm: SimulatedArm, ranges_rad: np.ndarray):
        self._arm, self._lower, self._upper = arm, ranges_rad[:, 0] - _WIDENED_RAD, ranges_rad[:, 1] + _WIDENED_RAD
        self.motor_chain = self._server_thread = self
        self.running = True
        self._position = np.append(arm.joints, arm.opening)

    def is_alive(self) -> bool:
        return self.running

    def get_joint_pos(self) -> np.ndarray:
        return self._position

    def command_joint_pos(self, target: np.ndarray) -> None:
        target[:6] = target[:6].clip(self._lower, self._upper)
        self._arm.drive(target[:6], target[6].clip(0, 1))

    def close(self) -> None:
        self.running = False
        self._arm.cut_torque()

    def step(self) -> None:
        joints = self._arm.joints
        if (joints < self._lower - _FATAL_RAD).any() or (joints > self._upper + _FATAL_RAD).any():
            self.close()
        if self.running:  # a dead loop leaves the last reading in place
            self._position = np.append(joints, self._arm.opening)


class YamTwin:
    def __init__(self, world: World, index: int, audit: Audit):
        assert world.profile.robot.model is not None
        self._arm, self._index, self._audit = world.arms[index], index, audit
        self._ranges_rad = np.array([joint.range_rad for joint in world.profile.robot.model.joints])
        self.vendor_readings: dict[str, float] = {}
        self.reset()

    def reset(self) -> None:
        self.robot = I2rtRobot(self._arm, self._ranges_rad)
        self.guard = YamArm(self.robot)
        self.is_silent = False
        self.closed_at_rad: list[float] | None = None

    def fail_motor(self) -> None:
        self.robot.close()

    def handle(self, service: str, request: dict[str, Any]) -> dict[str, Any]:
        if service == "move":
            self._audit.commanded_joints(self._index, np.array(request["target"][:6]))
        elif service == "hold":
            self._audit.stopped(self._index)
        elif service == "close":
            self.closed_at_rad = self._arm.joints.tolist()
        elif service == "reports" and self.is_silent:
            return {"reports": []}
        return self.guard.handle(service, request)

    def step(self, period_s: float) -> None:
        self.robot.step()
        self.guard.ease(period_s)
