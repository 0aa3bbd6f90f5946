"""An xArm's controller and gripper as xarm_ros2 shows them, whichever route carries the motion."""

from anchor_align_ros.control.driver import Clock, Steps
from anchor_align_ros.drivers import xarm_codes as codes
from anchor_align_ros.drivers.transport import SETUP_TIMEOUT_S, Fields, Peer, Transport
from anchor_align_ros.drivers.xarm_gripper import GRIPPER_SERVICES, XArmGripper
from anchor_align_ros.errors import ArmFault

CONTROLLER_SERVICES = ("motion_enable", "set_mode", "set_state", "clean_error", "clean_warn", *GRIPPER_SERVICES)
_SLOW_REPORT_S = 0.3  # the SDK learns of modes and error codes at only 5 Hz


class XArmController:
    def __init__(self, transport: Transport, clock: Clock, timeout_s: float):
        self.peer = Peer("The xArm's driver", transport, clock, timeout_s, codes.refusal)
        self.gripper = XArmGripper(self.peer)
        self.report: Fields = {}
        self._clock = clock

    def connect(self, services: tuple[str, ...], advice: str) -> Steps:
        yield from self.peer.wait_for_services(services, advice)
        yield from self.peer.wait_for_reports(self._take_reports, codes.RATE_ADVICE)
        for _ in self.gripper.connect():
            self._take_reports()
            yield

    def check(self, mode: int | None) -> float:
        """Call it once a tick, with the mode that a motion needs, if any. It gives the gripper's opening."""
        self._take_reports()
        self.gripper.poll()
        report = self.report
        try:
            self.peer.check_replies()
        finally:
            if report["err"]:  # it explains any refusal
                raise ArmFault(codes.explain_error(report["err"]))
        self.peer.check_reporting()
        # That includes paused: a motion service would then wait, and block the stop behind it.
        if mode is not None and report["state"] not in codes.MOVING_OR_IDLE:
            raise ArmFault(f"The xArm has stopped or paused by itself (state {report['state']}).")
        if mode is not None and report["mode"] != mode:
            raise ArmFault(f"The xArm is in mode {report['mode']}, not {mode}. Another program drives it.")
        return self.gripper.opening(in_motion=mode is not None)

    def is_in(self, mode: int) -> bool:
        return self.report["mode"] == mode and self.report["state"] in codes.MOVING_OR_IDLE

    def enter(self, mode: int) -> Steps:
        """The vendor's start sequence."""
        yield from self.peer.ask("motion_enable", id=codes.ALL_JOINTS, data=1)
        yield from self.peer.ask("set_mode", data=mode)
        yield from self.peer.ask("set_state", data=codes.READY)
        # The services say 0 even when they fail, so only the report counts.
        deadline_s = self._clock.steady_s() + SETUP_TIMEOUT_S
        while not self.is_in(mode):
            if self._clock.steady_s() > deadline_s:
                raise ArmFault(
                    f"The xArm stays in mode {self.report['mode']}, state {self.report['state']}, and we need "
                    f"mode {mode}. That needs firmware 1.11 or later, and no other program driving the arm."
                )
            yield
        # While the SDK still believes in mode 0, a gripper command would block every other service.
        yield from self._wait_for_slow_report()

    def recover(self) -> Steps:
        """An error that outlasts this is latched again."""
        had_error = self.report["err"]
        yield from self.peer.ask("clean_error")
        yield from self.peer.ask("clean_warn")
        if had_error:  # the vendor's order: the motors before the tool. The arm stays stopped
            yield from self.peer.ask("motion_enable", id=codes.ALL_JOINTS, data=1)
        yield from self.gripper.recover()
        yield from self._wait_for_slow_report()

    def _wait_for_slow_report(self) -> Steps:
        deadline_s = self._clock.steady_s() + _SLOW_REPORT_S
        while self._clock.steady_s() < deadline_s:
            yield

    def _take_reports(self) -> int:
        reports = self.peer.transport.reports()
        if reports:
            self.report = reports[-1]
        return self.peer.count_reports(len(reports))
