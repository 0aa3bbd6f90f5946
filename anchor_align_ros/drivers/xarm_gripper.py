"""The xArm Gripper, through xarm_ros2's services."""

import math

from anchor_align_ros.control.driver import Steps
from anchor_align_ros.drivers.transport import SETUP_TIMEOUT_S, Fields, Peer, Reply
from anchor_align_ros.drivers.xarm_codes import GRIPPER_OPEN_PULSES
from anchor_align_ros.errors import ArmFault

GRIPPER_SERVICES = (
    "get_gripper_position",
    "set_gripper_position",
    "set_gripper_enable",
    "set_gripper_mode",
    "set_gripper_speed",
    "clean_gripper_error",
)
# A poll takes the vendor's only service thread for two Modbus exchanges, which motion commands wait behind.
_POLL_PERIOD_S = 0.1
_MAX_AGE_IN_MOTION_S = 0.45
_SPEED_RPM = 3000.0


class XArmGripper:
    """It polls, because the vendor's topic repeats its first reading with fresh stamps."""

    def __init__(self, peer: Peer):
        self._peer = peer
        self._poll: Reply | None = None
        self._polled_s = self._answered_s = -math.inf
        self._opening = self._sent_pulses = math.nan
        self._failure: ArmFault | None = None

    def connect(self) -> Steps:
        """A gripper with a fault is no reason to give up: that latches like any other, and can be cleared."""
        try:
            self._take((yield from self._peer.ask("get_gripper_position")))
        except ArmFault as failure:
            self._failure = failure

    def start(self) -> Steps:
        yield from self._peer.ask("set_gripper_mode", data=0)
        yield from self._peer.ask("set_gripper_enable", data=1)
        yield from self._peer.ask("set_gripper_speed", data=_SPEED_RPM)
        yield from self.connect()  # the last poll may have waited behind the brakes
        self._sent_pulses = math.nan

    def recover(self) -> Steps:
        yield from self._peer.ask("clean_gripper_error")
        yield from self.connect()

    def poll(self) -> None:
        now_s = self._peer.clock.steady_s()
        if self._poll is not None and self._poll.done():
            reply, self._poll = self._poll.result(), None
            try:
                self._take(self._peer.checked("get_gripper_position", reply))
            except ArmFault as failure:
                self._failure = failure
        if now_s - self._polled_s >= (SETUP_TIMEOUT_S if self._poll else _POLL_PERIOD_S):
            if self._poll is not None:
                self._poll.cancel()
            self._poll, self._polled_s = self._peer.transport.call("get_gripper_position"), now_s

    def fresh_opening(self) -> float | None:
        is_fresh = self._peer.clock.steady_s() - self._answered_s <= _MAX_AGE_IN_MOTION_S
        return self._opening if is_fresh else None

    def opening(self, in_motion: bool) -> float:
        """At rest a poll may wait behind a slow service of the start sequence."""
        if self._failure is not None:
            raise self._failure.with_traceback(None)
        if self._peer.clock.steady_s() - self._answered_s > (_MAX_AGE_IN_MOTION_S if in_motion else SETUP_TIMEOUT_S):
            raise ArmFault("The xArm's gripper has gone silent. Check its cable.")
        return self._opening

    def send(self, opening: float) -> None:
        """Only in modes 1, 6 and 7: in mode 0 the service waits for the arm, and blocks every other."""
        if not math.isnan(opening) and (pulses := float(round(opening * GRIPPER_OPEN_PULSES))) != self._sent_pulses:
            self._peer.tell("set_gripper_position", pos=pulses, wait=False)
            self._sent_pulses = pulses

    def _take(self, reply: Fields) -> None:
        self._opening = min(max(reply["data"] / GRIPPER_OPEN_PULSES, 0.0), 1.0)
        self._answered_s, self._failure = self._peer.clock.steady_s(), None
