"""The process that owns one YAM. It runs under i2rt's own Python, and outlives an arm node that dies.

A YAM falls when its process ends. So this one ends only when the arm is parked, or on a signal of its own, for
which it parks the arm itself.
"""

import json
import math
import os
import signal
import sys
import threading
import time
from typing import Any

import numpy as np

from anchor_align_ros.drivers.link import LinkServer, link_address

_SHOULDER_AND_ELBOW, _FOLDED_RAD = slice(1, 3), 0.25
_UNATTENDED_S = 2.0
_MAX_STEP_RAD = 0.2
_SETTLED_S, _EASED_RAD, _EASING_RAD_S = 0.4, 0.05, 0.5
_STRONG_JOINTS = slice(0, 3)
_PARKING_RAD_S = 0.4
_PERIOD_S = 0.01


class YamArm:
    """Guards i2rt's robot, which checks nothing. Positions are six joints, then the gripper from 0 closed to 1 open."""

    def __init__(self, robot: Any):
        self.is_closed = self.has_moved = False
        self._robot = robot
        self._since_move_s = math.inf
        self._eased: np.ndarray | None = None
        self.target = np.array(robot.get_joint_pos(), dtype=np.float64)

    def has_torque(self) -> bool:
        return not self.is_closed and self._robot.motor_chain.running

    def fault(self) -> str | None:
        """i2rt goes on giving the last position after either of its threads has died."""
        if self.is_closed:
            return "it has been closed"
        if not self.has_torque():
            return "a motor or the CAN bus has failed, and the arm has lost its torque. Support it, and restart"
        if not self._robot._server_thread.is_alive():
            return "i2rt's control thread has died. Support the arm, and restart"
        return None

    def handle(self, service: str, request: dict[str, Any]) -> dict[str, Any]:
        if service == "move":
            self.move(np.array(request["target"], dtype=np.float64))
        elif service == "close":
            self.close()
        elif service in ("hello", "reports"):
            if service == "hello":  # a motion is about to start from this target
                self._since_move_s, self._eased = math.inf, None
            position = self._robot.get_joint_pos().tolist()
            report = {"position": position, "target": self.target.tolist(), "fault": self.fault()}
            return report if service == "hello" else {"reports": [report]}
        elif service != "hold":  # i2rt keeps sending the last target, so holding is sending no other
            raise ValueError(f"there is no service {service!r}")
        return {}

    def move(self, target: np.ndarray) -> None:
        if fault := self.fault():
            raise RuntimeError(fault)
        if target.shape != self.target.shape or not (np.abs(target - self.target)[:-1] <= _MAX_STEP_RAD).all():
            raise ValueError("the target is not seven numbers close to the last")
        if not np.isfinite(target[-1]):
            raise ValueError("the gripper's target is not finite")
        self._command(target)
        self.has_moved, self._since_move_s, self._eased = True, 0, None

    def ease(self, period_s: float) -> None:
        """Call it often. Soon after a motion ends, it stops an arm from pressing on whatever blocked it.

        It gives way only once, or an arm that carries a load would sink for ever.
        """
        self._since_move_s += period_s
        if _SETTLED_S < self._since_move_s < math.inf:
            position, self._eased = self._robot.get_joint_pos(), self.target.copy()
            self._eased[_STRONG_JOINTS] = self.target.clip(position - _EASED_RAD, position + _EASED_RAD)[_STRONG_JOINTS]
            self._since_move_s = math.inf
        if self._eased is not None and np.abs(self._eased - self.target).max() > 1e-9 and not self.fault():
            most = _EASING_RAD_S * period_s
            self._command(self.target + (self._eased - self.target).clip(-most, most))

    def _command(self, target: np.ndarray) -> None:
        self._robot.command_joint_pos(target.copy())  # it clips its argument in place
        self.target = target

    def park(self, corners: list[list[float]]) -> None:
        """Straight and slow, with none of the arm node's checks."""
        for corner in corners:
            start, end = self.target, np.append(corner, self.target[-1])
            count = int(np.abs(end - start).max() / (_PARKING_RAD_S * _PERIOD_S)) + 2
            for target in np.linspace(start, end, count):
                self.move(target)
                time.sleep(_PERIOD_S)
        time.sleep(0.3)

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self._robot.close()


def open_robot(can_interface: str) -> Any:
    from i2rt.robots.get_robot import get_yam_robot

    return get_yam_robot(channel=can_interface, zero_gravity_mode=False)  # the default would float


def serve(can_interface: str, way_to_park: list[list[float]]) -> None:
    signalled, lock = threading.Event(), threading.Lock()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: signalled.set())
    # Binding comes first: it fails if another worker has the bus. Requests wait until the arm is up.
    server = LinkServer(link_address("yam", can_interface), lambda *request: arm.handle(*request), lock=lock)
    arm = YamArm(open_robot(can_interface))
    server.start()
    attended_s = time.monotonic()
    while True:
        time.sleep(_PERIOD_S)
        with lock:
            arm.ease(_PERIOD_S)
            if server.clients:  # an arm node parks better, and may have had the same signal
                attended_s = time.monotonic()
                continue
            is_folded = np.abs(arm.target[:-1] - way_to_park[-1])[_SHOULDER_AND_ELBOW].max() < _FOLDED_RAD
            if is_folded and not arm.has_moved and time.monotonic() - attended_s > _UNATTENDED_S:
                arm.close()  # it lies where it lay without torque
            if signalled.is_set() and not arm.fault():
                arm.park(way_to_park[-1:] if is_folded else way_to_park)
            if signalled.is_set() or not arm.has_torque():
                arm.close()
                return


def main() -> None:
    try:
        serve(sys.argv[1], json.loads(sys.argv[2]))
    except Exception as error:
        print(f"{type(error).__name__}: {error}", flush=True)
        os._exit(1)  # i2rt's threads would keep a broken process alive
