"""The xArm7 through xarm_ros2, in the modes where its firmware bounds speed and acceleration too."""

import numpy as np

from anchor_align_ros.control.driver import Clock, CommandKind, Steps
from anchor_align_ros.drivers import xarm_codes as codes
from anchor_align_ros.drivers.transport import Transport
from anchor_align_ros.drivers.xarm_controller import CONTROLLER_SERVICES, XArmController
from anchor_align_ros.errors import ArmFault
from anchor_align_ros.robot import poses
from anchor_align_ros.robot.action_space import ActionSpace, ArmState

SERVICES = (*CONTROLLER_SERVICES, "set_position", "set_servo_angle")
SERVICES_ADVICE = "Give robot_ip, or start xarm_api's driver with the services in config/xarm_driver.yaml."
_MM_PER_M = 1000
_VENDOR_UNITS = np.array([_MM_PER_M] * 3 + [1] * 3)  # millimetres, and roll, pitch and yaw in radians
_MAX_QUEUED = 10
_MAX_MODEL_ERROR_M, _MAX_MODEL_ERROR_RAD = 0.015, 0.05


def _matrices_of(vendor_poses: list[list[float]]) -> np.ndarray:
    return poses.to_matrices(poses.from_numbers(np.array(vendor_poses) / _VENDOR_UNITS, "euler_xyz"))


class XArmDriver:
    takes_poses = has_brakes = True
    sag_rad = 0.0

    def __init__(self, arms: ActionSpace, transport: Transport, clock: Clock):
        assert arms.kinematics is not None
        self.warning: str | None = None
        self._arms, self._kinematics, self._limits = arms, arms.kinematics, arms.profile.limits
        self._controller = XArmController(transport, clock, self._limits.driver_timeout_s)
        self._peer, self._gripper = self._controller.peer, self._controller.gripper
        self._base_from_world = np.linalg.inv(arms.kinematics.world_from_bases[0])
        self._mode: int | None = None  # the one that our commands need, while we send any

    def connect(self) -> Steps:
        yield from self._controller.connect(SERVICES, SERVICES_ADVICE)
        self._tool_from_tcp()

    def read(self) -> ArmState:
        opening, report = self._controller.check(self._mode), self._controller.report
        self.warning = f"The xArm reports warning {report['warn']}." if report["warn"] else None
        if not np.isfinite([*report["angle"], *report["pose"], *report["offset"]]).all():
            raise ArmFault("The xArm reports NaN or infinite joints. Check its driver.")
        if self._mode is not None and report["cmdnum"] > _MAX_QUEUED:
            raise ArmFault("The xArm queues targets and does not replan. Update its firmware to 1.11 or later.")
        if self._mode is not None and report["warn"] == codes.NO_SOLUTION_WARNING:
            raise ArmFault("The xArm finds no way to its target (warning 14). Home it.")
        return self._arms.at_joints(np.array([report["angle"]]), np.array([opening]))

    def held(self, measured: ArmState) -> ArmState:
        return measured

    def unpublished_readings(self) -> dict[str, float]:
        opening = self._gripper.fresh_opening()
        return {} if opening is None else self._arms.gripper_readings(np.array([opening]))

    def start(self, kind: CommandKind) -> Steps:
        mode = codes.CARTESIAN_REPLANNING if kind == "pose" else codes.JOINT_REPLANNING
        yield from self._peer.wait_until_stopped()
        self._tool_from_tcp()
        yield from self._controller.enter(mode)
        yield from self._gripper.start()
        self._mode = mode

    def is_ready(self) -> bool:
        return self._peer.is_ready()

    def send(self, command: np.ndarray, grippers: np.ndarray) -> None:
        limits = self._limits
        if self._mode == codes.JOINT_REPLANNING:
            speed, acceleration = limits.max_joint_speed_rad_s, limits.max_joint_acceleration_rad_s2
            self._peer.tell("set_servo_angle", angles=command[0].tolist(), speed=speed, acc=acceleration, wait=False)
        else:
            speed, acceleration = _MM_PER_M * limits.max_speed_m_s, _MM_PER_M * limits.max_acceleration_m_s2
            self._peer.tell(
                "set_position", pose=self._vendor_pose(command[0]), speed=speed, acc=acceleration, wait=False
            )
        self._gripper.send(grippers[0])

    def stop(self) -> None:
        self._mode = None
        self._peer.stop("set_state", lambda: self._controller.report["state"] >= codes.STOP, data=codes.STOP)

    def is_stopped(self) -> bool:
        return self._peer.is_stopped()

    def recover(self) -> Steps:
        return self._controller.recover()

    def close(self, may_fall: bool) -> Steps:
        yield

    def _vendor_pose(self, world_from_tool: np.ndarray) -> list[float]:
        base_from_tcp = self._base_from_world @ poses.to_matrices(world_from_tool) @ self._tool_from_tcp()
        return (poses.to_numbers(poses.from_matrices(base_from_tcp), "euler_xyz") * _VENDOR_UNITS).tolist()

    def _tool_from_tcp(self) -> np.ndarray:
        """The controller's own TCP, with its stored offset and factory calibration, as the newest report implies it.

        A millimetre between its pose and ours would be added again with each chunk of deltas, so this is taken
        afresh for each command.
        """
        report = self._controller.report
        frames = self._base_from_world @ self._kinematics.frames(np.array([report["angle"]]))[0]
        base_from_tcp, flange_from_tcp = _matrices_of([report["pose"], report["offset"]])
        error = np.linalg.solve(frames[-2] @ flange_from_tcp, base_from_tcp) - np.eye(4)
        if np.linalg.norm(error[:3, 3]) > _MAX_MODEL_ERROR_M or np.abs(error[:3, :3]).max() > _MAX_MODEL_ERROR_RAD:
            raise ArmFault(
                f"The xArm's own pose is {_MM_PER_M * np.linalg.norm(error[:3, 3]):.0f} mm from where its joints and "
                "TCP offset put it, or turned. Check that it is an xArm7, and clear its world offset."
            )
        return np.linalg.solve(frames[-1], base_from_tcp)
