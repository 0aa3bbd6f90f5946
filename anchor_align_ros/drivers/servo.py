"""Any arm that MoveIt Servo drives, by pose. Joint paths go past Servo, to the arm's trajectory controller."""

import numpy as np

from anchor_align_ros.control.driver import Clock, CommandKind, Steps
from anchor_align_ros.drivers import xarm_codes
from anchor_align_ros.drivers.transport import Fields, Peer, Transport
from anchor_align_ros.drivers.xarm_controller import CONTROLLER_SERVICES, XArmController
from anchor_align_ros.errors import ArmFault
from anchor_align_ros.robot import poses
from anchor_align_ros.robot.action_space import ActionSpace, ArmState
from anchor_align_ros.robot.kinematics import placement_matrix

SERVICES = ("switch_command_type", "pause_servo")
SERVICES_ADVICE = "Start Jazzy's servo_node, as xarm7_moveit.launch.py does."
XARM_ADVICE = "Turn on the services of config/xarm_driver.yaml in xarm_api's xarm_user_params.yaml."
_POSE_COMMANDS = 2
_HALTS = {-1: "an invalid command", 2: "a singularity", 5: "a collision", 6: "a joint limit"}
_OLD_STATUS_S = 0.1  # until it has had a command, Servo repeats its status from before the pause


def _refusal(reply: Fields) -> str | None:
    return None if reply.get("success", True) else reply.get("message") or "it gave no reason"


class ServoDriver:
    """Its transport reports joint states and pose topics as `readings`, and Servo's status as `code` and `message`.

    Servo does not notice when an arm's own controller stops it. An xArm's is therefore watched beside it.
    """

    takes_poses = has_brakes = True
    sag_rad = 0.0

    def __init__(self, arms: ActionSpace, transport: Transport, xarm_transport: Transport | None, clock: Clock):
        self.warning: str | None = None
        self._arms, self._clock, profile = arms, clock, arms.profile
        self._timeout_s = profile.limits.driver_timeout_s
        self._peer = Peer("MoveIt Servo", transport, clock, self._timeout_s, _refusal)
        self._xarm = XArmController(xarm_transport, clock, self._timeout_s) if xarm_transport else None
        self._gripper = self._xarm.gripper if self._xarm else None
        [self._arm] = profile.robot.arms
        self._base_from_world = np.linalg.inv(placement_matrix(self._arm.base))
        self._readings: dict[str, tuple[float, float]] = {}  # each value, and when it came
        self._status: Fields = {}
        self._kind: CommandKind | None = None
        self._started_s = self._status_s = 0.0

    def connect(self) -> Steps:
        yield from self._peer.wait_for_services(SERVICES, SERVICES_ADVICE)
        advice = "Check state.topic and pose_topic. An xArm needs report_type:=dev."
        yield from self._peer.wait_for_reports(self._take_reports, advice)
        if self._xarm is not None:
            yield from self._xarm.connect(CONTROLLER_SERVICES, XARM_ADVICE)

    def read(self) -> ArmState:
        self._take_reports()
        now_s = self._clock.steady_s()
        self._peer.check_replies()
        if self._xarm is not None:
            opening = self._xarm.check(xarm_codes.SERVO if self._kind else None)
            self._store(self._arms.gripper_readings(np.array([opening])))
        self._peer.check_reporting()
        channels = self._arms.profile.sensor_channels
        max_age_s = self._arms.profile.limits.max_age_s
        if stale := [name for name in channels if now_s - self._readings.get(name, (0, -np.inf))[1] > max_age_s]:
            raise ArmFault(f"There is no fresh reading of {', '.join(stale)}. Check its publisher, and the profile.")
        self.warning = None
        if self._kind == "pose" and now_s - self._started_s > _OLD_STATUS_S:
            self._check_status(now_s)
        return self._arms.measure(np.array([self._readings[name][0] for name in channels]))

    def held(self, measured: ArmState) -> ArmState:
        return measured

    def unpublished_readings(self) -> dict[str, float]:
        opening = self._gripper.fresh_opening() if self._gripper else None
        return {} if opening is None else self._arms.gripper_readings(np.array([opening]))

    def start(self, kind: CommandKind) -> Steps:
        yield from self._peer.wait_until_stopped()
        if self._xarm is not None:
            if not self._xarm.is_in(xarm_codes.SERVO):  # as after an error; ros2_control then restarts by itself
                yield from self._xarm.enter(xarm_codes.SERVO)
            yield from self._xarm.gripper.start()
        if kind == "pose":  # Servo drops every command until it has been given a type
            yield from self._peer.ask("switch_command_type", command_type=_POSE_COMMANDS)
        yield from self._peer.ask("pause_servo", data=kind != "pose")
        self._kind, self._status = kind, {}
        self._started_s = self._status_s = self._clock.steady_s()

    def is_ready(self) -> bool:
        return self._peer.is_ready() and (self._xarm is None or self._xarm.peer.is_ready())

    def send(self, command: np.ndarray, grippers: np.ndarray) -> None:
        if self._kind == "pose":
            base_from_tool = poses.from_matrices(self._base_from_world @ poses.to_matrices(command[0]))
            self._peer.tell("pose", pose=base_from_tool.tolist())
        else:
            self._peer.tell("joints", angles=command[0].tolist())
        if self._gripper is not None:
            self._gripper.send(grippers[0])
        elif not np.isnan(grippers[0]):
            self._peer.tell("gripper", opening=float(grippers[0]))

    def stop(self) -> None:
        self._kind = None
        self._peer.stop("pause_servo", data=True)
        if self._xarm is not None:
            self._xarm.peer.forget_replies()

    def is_stopped(self) -> bool:
        return self._peer.is_stopped()

    def recover(self) -> Steps:
        if self._xarm is not None:
            yield from self._xarm.recover()

    def close(self, may_fall: bool) -> Steps:
        yield

    def _take_reports(self) -> int:
        count, leading_channel = 0, self._arms.profile.sensor_channels[0]
        for report in self._peer.transport.reports():
            if "readings" in report:
                self._store(report["readings"])
                count += leading_channel in report["readings"]
            else:
                self._status, self._status_s = report, self._clock.steady_s()
        return self._peer.count_reports(count)

    def _store(self, readings: dict[str, float]) -> None:
        now_s = self._clock.steady_s()
        self._readings |= {name: (value, now_s) for name, value in readings.items()}

    def _check_status(self, now_s: float) -> None:
        if now_s - self._status_s > self._timeout_s:
            raise ArmFault("MoveIt Servo has sent no status within limits.driver_timeout_s. It is paused or dead.")
        if (code := self._status.get("code", 0)) in _HALTS:
            raise ArmFault(f"MoveIt Servo halted for {_HALTS[code]} (status {code}: {self._status['message']}).")
        if code:
            self.warning = f"MoveIt Servo slows the arm (status {code}: {self._status['message']})."
