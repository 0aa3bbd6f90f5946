"""An xArm7's controller and gripper, behind the services and reports of xarm_ros2."""

from collections import deque
from typing import Any

import numpy as np

from anchor_align_ros.robot import poses
from anchor_align_ros.robot.arms import Placement
from anchor_align_ros.robot.kinematics import Kinematics
from sim_bridge.twins.audit import Audit
from sim_bridge.twins.world import World

Fields = dict[str, Any]
_UNITS = np.array([1000, 1000, 1000, 1, 1, 1])
_COMMAND_DELAY_S = 0.02
_SLOW_REPORT_S = 0.2  # the period of `normal` reports, and of the error codes within `dev` ones
_TRIP_SPEED_M_S, _TRIP_JOINT_RAD_S = 1.2, np.pi
_MAX_ROTATION_RAD_S = 1.5
_PULSES_PER_S_PER_RPM = 0.6
_NOT_READY, _HAS_ERROR, _TOO_SHORT, _GRIPPER_FAULT = 9, 1, 997, 102


class XArmTwin:
    """Tests and benchmarks inject faults by setting its public attributes."""

    def __init__(self, world: World, audit: Audit):
        [self._arm], [arm], model = world.arms, world.profile.robot.arms, world.profile.robot.model
        assert model is not None
        self._audit, self._joint_names = audit, arm.joints
        self._flange = Kinematics(model.model_copy(update={"tool": Placement()}), [Placement()])
        self._tool = Kinematics(model, [arm.base])
        self.reset()

    def reset(self) -> None:
        self.mode, self.state, self.err, self.warn, self.cmdnum = 0, 4, 0, 0, 0
        self.report_type, self.offset = "dev", [0.0] * 6
        self.calibration_error_mm = [0.0] * 3
        self.queues_targets = self.gripper_has_fault = self.is_silent = self.reports_nan = False
        self.gripper_pulses = self._gripper_goal = 850.0
        self._is_enabled = self._gripper_is_enabled = False
        self._gripper_rpm = 1500.0
        self._joints = self._arm.joints
        self._now_s, self._slow_report_s, self._reported_err = 0.0, -_SLOW_REPORT_S, 0
        self._reports: deque[Fields] = deque(maxlen=10)
        self._halt()

    def raise_error(self, code: int) -> None:
        self.err, self.mode, self.state = code, 0, 4
        self._halt()

    def _halt(self) -> None:
        self._delayed: deque[tuple[float, Fields]] = deque()
        self._goal: Fields | None = None
        self._velocity = np.zeros(0)

    # Services

    def handle(self, service: str, request: Fields) -> Fields:
        if service == "reports":
            reports, self._reports = list(self._reports), deque(maxlen=10)
            return {"reports": reports}
        if request.get("wait"):
            raise RuntimeError("wait=true blocks every other service, the stop among them")
        return {"ret": 0, "message": ""} | (getattr(self, f"_on_{service}")(request) or {})

    def _on_motion_enable(self, request: Fields) -> None:
        self._is_enabled = request["id"] == 8 and request["data"] == 1

    def _on_set_mode(self, request: Fields) -> None:
        self._halt()
        self.mode, self.state = (0, 4) if self.err else (request["data"], 5)

    def _on_set_state(self, request: Fields) -> None:
        """It answers 0 even where it changes nothing."""
        if request["data"] == 0:
            self.state = 2 if self._is_enabled and not self.err else 4
        else:
            self._audit.stopped()
            self._halt()
            self.state = 3 if request["data"] == 3 else 4

    def _on_clean_error(self, _: Fields) -> None:
        self.err = 0

    def _on_clean_warn(self, _: Fields) -> None:
        self.warn = 0

    def _on_set_position(self, request: Fields) -> Fields | None:
        if len(request["pose"]) < 6:
            return {"ret": _TOO_SHORT}
        pose = poses.from_numbers(np.float32(request["pose"]) / _UNITS, "euler_xyz")
        pose[:3] -= np.divide(self.calibration_error_mm, 1000)
        base_from_flange = poses.to_matrices(pose) @ np.linalg.inv(self._flange_from_tcp())
        goal = {"flange": poses.from_matrices(base_from_flange), "speed": request["speed"] / 1000}
        self._audit.commanded_pose(self._tool.world_from_bases[0] @ base_from_flange @ self._tool.flange_from_tool)
        return self._accept(goal | {"acc": request["acc"] / 1000}, mode=7)

    def _on_set_servo_angle(self, request: Fields) -> Fields | None:
        if len(request["angles"]) < 7:
            return {"ret": _TOO_SHORT}
        self._audit.commanded_joints(0, np.array(request["angles"]))
        return self._accept(request | {"angles": np.float32(request["angles"])}, mode=6)

    def _accept(self, goal: Fields, mode: int) -> Fields | None:
        if self.err or self.state > 2:
            return {"ret": _HAS_ERROR if self.err else _NOT_READY}
        if self.queues_targets or self.mode != mode:  # either is accepted in silence
            self.cmdnum += 1
        else:
            self._delayed.append((self._now_s + _COMMAND_DELAY_S, goal))
        return None

    def _on_set_gripper_enable(self, request: Fields) -> None:
        self._gripper_is_enabled = bool(request["data"])

    def _on_set_gripper_mode(self, _: Fields) -> None:
        pass

    def _on_set_gripper_speed(self, request: Fields) -> None:
        self._gripper_rpm = request["data"]

    def _on_clean_gripper_error(self, _: Fields) -> None:
        self.gripper_has_fault = False

    def _on_set_gripper_position(self, request: Fields) -> Fields:
        if self._gripper_is_enabled and not self.gripper_has_fault:
            self._gripper_goal = request["pos"]
        return {"ret": _GRIPPER_FAULT * self.gripper_has_fault}

    def _on_get_gripper_position(self, _: Fields) -> Fields:
        return {"ret": _GRIPPER_FAULT * self.gripper_has_fault, "data": float(round(850 * self._arm.opening))}

    # The firmware

    def step(self, period_s: float) -> None:
        self._now_s += period_s
        while self._delayed and self._delayed[0][0] <= self._now_s + 1e-9:
            self._goal = self._delayed.popleft()[1]
        if self._goal is not None:
            self._move(self._goal, period_s)
        most = self._gripper_rpm * _PULSES_PER_S_PER_RPM * period_s
        self.gripper_pulses += np.clip(self._gripper_goal - self.gripper_pulses, -most, most)
        self._arm.drive(self._joints, self.gripper_pulses / 850)
        self._report()

    def _move(self, goal: Fields, period_s: float) -> None:
        """Replans from the present velocity, to end at rest at the newest target."""
        frames = self._flange.frames(self._joints[None])
        jacobian = self._flange.jacobians(frames)[0]
        if "angles" in goal:
            joint_speeds = self._approach(goal["angles"] - self._joints, goal, np.inf, period_s)
        else:
            error = poses.motion_between(poses.from_matrices(frames[0, -1]), goal["flange"])
            turn = error[3:] / max(0.05, np.linalg.norm(error[3:]) / _MAX_ROTATION_RAD_S)
            twist = np.append(self._approach(error[:3], goal, 2, period_s), turn)
            joint_speeds = jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + 1e-6 * np.eye(6), twist)
        joints = self._joints + joint_speeds * period_s
        tcp_speed_m_s = np.linalg.norm(jacobian[:3] @ joint_speeds)
        if tcp_speed_m_s > _TRIP_SPEED_M_S or np.abs(joint_speeds).max() > _TRIP_JOINT_RAD_S:
            self.raise_error(24)
        elif (joints < self._flange.lower_rad - 0.02).any() or (joints > self._flange.upper_rad + 0.02).any():
            self.raise_error(23)
        else:
            self._joints, self.state = joints, 1 if np.abs(joint_speeds).max() > 1e-4 else 2

    def _approach(self, error: np.ndarray, goal: Fields, norm: float, period_s: float) -> np.ndarray:
        distance = np.linalg.norm(error, norm)
        wanted = error / max(distance / goal["speed"], np.sqrt(distance / (2 * goal["acc"])) + period_s)
        last = self._velocity if len(self._velocity) else np.zeros_like(wanted)
        self._velocity = last + (wanted - last) / max(1, np.linalg.norm(wanted - last, norm) / goal["acc"] / period_s)
        return self._velocity

    def _flange_from_tcp(self) -> np.ndarray:
        return poses.to_matrices(poses.from_numbers(self.offset / _UNITS, "euler_xyz"))

    def _report(self) -> None:
        is_slow_report = self._now_s - self._slow_report_s >= _SLOW_REPORT_S - 1e-9
        if is_slow_report:
            self._slow_report_s, self._reported_err = self._now_s, self.err
        self.vendor_readings: dict[str, float] = {}
        if self.is_silent or not (is_slow_report or self.report_type == "dev"):
            return
        angles = self._arm.joints
        base_from_tcp = self._flange.frames(angles[None])[0, -1] @ self._flange_from_tcp()
        pose = poses.to_numbers(poses.from_matrices(base_from_tcp), "euler_xyz") * _UNITS
        pose[:3] += self.calibration_error_mm
        reported = (angles * (np.nan if self.reports_nan else 1)).astype(np.float32).tolist()
        self.vendor_readings = dict(zip(self._joint_names, reported, strict=True))
        status = {"state": self.state, "mode": self.mode, "cmdnum": self.cmdnum, "err": self._reported_err}
        self._reports.append(
            status | {"warn": self.warn, "angle": reported, "pose": np.float32(pose).tolist(), "offset": self.offset}
        )

    def follow(self, joints: np.ndarray) -> None:
        """What ros2_control does with the arm: each target at once, in mode 1."""
        if self.mode == 1 and self.state <= 2:  # otherwise it writes nothing, and tells nobody
            self._joints = joints

    def start_ros2_control(self) -> None:
        self.mode, self.state, self._is_enabled = 1, 2, True
