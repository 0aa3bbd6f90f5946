"""One or two YAMs, each through a worker process over i2rt. They have no brakes, so stopping is holding."""

from collections.abc import Sequence

import numpy as np

from anchor_align_ros.control.driver import Clock, CommandKind, Steps
from anchor_align_ros.drivers.transport import CONNECT_TIMEOUT_S, Fields, Peer, Transport
from anchor_align_ros.errors import ArmFault
from anchor_align_ros.robot.action_space import ActionSpace, ArmState

_GRIPPER_STROKES_PER_S = 2.5  # i2rt limits no rate
_LAG_S = np.array([5 / 80] * 3 + [1.5 / 10] * 3) + 0.02  # i2rt's kd / kp, and the way there and back
_SAG_SMOOTHING_S, _MAX_SAG_RAD = 0.2, 0.04


class YamDriver:
    takes_poses = has_brakes = False
    warning: str | None = None

    def __init__(self, arms: ActionSpace, transports: Sequence[Transport], clock: Clock):
        assert arms.kinematics is not None
        self._arms, self._kinematics, profile = arms, arms.kinematics, arms.profile
        self._peers = [
            Peer(f"The {arm.name} YAM", transport, clock, profile.limits.driver_timeout_s)
            for arm, transport in zip(profile.robot.arms, transports, strict=True)
        ]
        self.sag_rad = np.zeros((len(self._peers), len(_LAG_S)))
        self._period_s = 1 / profile.playback.command_rate_hz
        self._expected_rad = self.sag_rad  # where arms that only lagged would be
        self._reports: list[Fields] = [{} for _ in self._peers]
        self._targets = np.empty(0)  # each arm's six joints, then its gripper: i2rt's layout and units

    def connect(self) -> Steps:
        for peer in self._peers:
            yield from peer.wait_for_services(["hello"], "Its worker did not start.")
        for index, peer in enumerate(self._peers):
            self._reports[index] = yield from peer.ask("hello", CONNECT_TIMEOUT_S)  # it calibrates its gripper first
        for peer in self._peers:
            peer.count_reports(1)

    def read(self) -> ArmState:
        for index in range(len(self._peers)):
            self._take_reports(index)
        for peer, report in zip(self._peers, self._reports, strict=True):
            if report["fault"]:
                raise ArmFault(f"{peer.name}: {report['fault']}.")
            peer.check_replies()
            peer.check_reporting()
        return self._state_of(np.array([report["position"] for report in self._reports]))

    def held(self, measured: ArmState) -> ArmState:
        """The arms sag below their targets, so starting from the measured pose would lower them each time."""
        return self._state_of(np.array([report["target"] for report in self._reports]))

    def unpublished_readings(self) -> dict[str, float]:
        if not all(peer.is_reporting() and report for peer, report in zip(self._peers, self._reports, strict=True)):
            return {}
        positions = np.array([report["position"] for report in self._reports])
        names = [name for arm in self._arms.profile.robot.arms for name in arm.joints]
        return dict(zip(names, positions[:, :-1].flat, strict=True)) | self._arms.gripper_readings(positions[:, -1])

    def start(self, kind: CommandKind) -> Steps:
        for index, peer in enumerate(self._peers):
            yield from peer.wait_until_stopped()
            self._reports[index] = yield from peer.ask("hello")
        self._targets = np.array([report["target"] for report in self._reports])
        self._expected_rad = self._targets[:, :-1]
        self._estimate_sag(weight=1)

    def is_ready(self) -> bool:
        return all(peer.is_ready() for peer in self._peers)

    def send(self, command: np.ndarray, grippers: np.ndarray) -> None:
        last_joints, last_grippers = self._targets[:, :-1], self._targets[:, -1]
        # An arm that was found just past a limit is led back, and not snapped there.
        lower, upper = self._kinematics.lower_rad, self._kinematics.upper_rad
        joints = command.clip(np.minimum(lower, last_joints), np.maximum(upper, last_joints))
        most = _GRIPPER_STROKES_PER_S * self._period_s
        steps = np.nan_to_num(grippers - last_grippers).clip(-most, most)
        self._targets = np.column_stack([joints, last_grippers + steps])
        for peer, target in zip(self._peers, self._targets, strict=True):
            peer.tell("move", target=target.tolist())
        self._expected_rad = self._expected_rad + (joints - self._expected_rad) * self._period_s / _LAG_S
        self._estimate_sag(weight=self._period_s / _SAG_SMOOTHING_S)

    def stop(self) -> None:
        for peer in self._peers:
            peer.stop("hold")

    def is_stopped(self) -> bool:
        return all(peer.is_stopped() for peer in self._peers)

    def recover(self) -> Steps:
        """i2rt's loop does not restart, so a motor's fault is latched again at once."""
        yield

    def close(self, may_fall: bool) -> Steps:
        for peer in self._peers if may_fall else ():
            yield from peer.ask("close")

    def _estimate_sag(self, weight: float) -> None:
        sag_rad = self._expected_rad - np.array([report["position"][:-1] for report in self._reports])
        self.sag_rad = self.sag_rad + weight * (sag_rad.clip(-_MAX_SAG_RAD, _MAX_SAG_RAD) - self.sag_rad)

    def _take_reports(self, index: int) -> int:
        reports = self._peers[index].transport.reports()
        if reports:
            self._reports[index] = reports[-1]
        return self._peers[index].count_reports(len(reports))

    def _state_of(self, positions: np.ndarray) -> ArmState:
        if not np.isfinite(positions).all():
            raise ArmFault("A YAM reports NaN or infinite joints. Check its CAN bus.")
        return self._arms.at_joints(positions[:, :-1], positions[:, -1].clip(0, 1))
