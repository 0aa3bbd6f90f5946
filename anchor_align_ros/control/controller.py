"""The safety state machine. docs/safety.md describes its modes."""

from collections.abc import Callable
from enum import StrEnum

import numpy as np

from anchor_align_ros.control.driver import Clock, Driver, Sent, Steps
from anchor_align_ros.control.dry_run import DryRun
from anchor_align_ros.control.homing import Planner, StoredPoses
from anchor_align_ros.control.motion import Motion
from anchor_align_ros.control.policy_run import PolicyRun
from anchor_align_ros.control.spaces import JointSpace, PoseSpace, Space
from anchor_align_ros.control.watchdog import PolicyWatchdog
from anchor_align_ros.errors import AnchorAlignError, ArmFault, Obstruction
from anchor_align_ros.robot.action_space import ActionSpace, ArmState
from anchor_align_ros.robot.profile import RobotProfile

NEVER_MOVED = "The arm is not parked, and this run has not been allowed to move it."
_ARRIVED_LEAD = 0.01
_CARROT_LEAD = 0.1  # how far a slow move's target runs ahead of its command, and so may cut a corner
_DISPLACED_LEAD = 0.25
_SETTLE_S = 0.3
_RELEASE_S = 1.5
_CONFIRM_STOP_S = 1.0
_IDLE_GRACE_S = 0.5  # at rest, a hiccup while the model loads is no fault


class Mode(StrEnum):
    CONNECTING = "connecting"
    DISABLED = "disabled"
    STARTING = "starting"
    RUNNING = "running"
    HOMING = "homing"
    PARKING = "parking"
    RELEASING = "releasing"
    RECOVERING = "recovering"
    FAULT = "fault"
    CLOSING = "closing"
    CLOSED = "closed"


_MOVING = (Mode.STARTING, Mode.RUNNING, Mode.HOMING, Mode.PARKING, Mode.RELEASING)


class ArmController:
    """Call `tick` at the command rate. An operator's request that cannot be met raises ArmFault, and changes nothing.

    Whatever takes time is a generator, which each tick resumes. Stopping is dropping that generator.
    """

    def __init__(
        self, profile: RobotProfile, driver: Driver, clock: Clock, dry_run: bool = False, planner: Planner | None = None
    ):
        self.arms = ActionSpace(profile)
        self.stored = StoredPoses(self.arms)
        self.driver: Driver = DryRun(driver) if dry_run else driver
        self.watchdog = PolicyWatchdog(profile.limits, clock)
        self.mode = Mode.CONNECTING
        self.fault: str | None = None  # the first cause, until it is cleared
        self.halted_s = 0.0  # when the last stop or fault was decided
        self.measured: ArmState | None = None
        self.unreadable: str | None = None  # why nothing is measured now
        self.motion: Motion | None = None
        self.run: PolicyRun | None = None  # the last one stays, for its counts
        self.farewell: str | None = None  # why closing did not go as planned
        self._profile, self._clock, self._planner, self.is_dry_run = profile, clock, planner, dry_run
        by_pose = driver.takes_poses and profile.action.space != "joints"
        self._policy_space: Space = PoseSpace(self.arms) if by_pose else JointSpace(self.arms)
        self._activity: Steps | None = self._connect()
        self._read_s = clock.steady_s()
        self._is_connected = self._has_moved = self._is_closing = self._has_let_go = self._is_obstructed = False

    @property
    def warning(self) -> str | None:
        """What the operator should know besides the latched fault."""
        warnings = [self.driver.warning, None if (self.unreadable or "") in (self.fault or "") else self.unreadable]
        if self.mode == Mode.RUNNING and self.run is not None and self.motion is not None:
            blocked_by = self.motion.limiter.blocked_by
            warnings += [self.run.grippers.warning, blocked_by and f"Held back: {blocked_by}."]
        return " ".join(filter(None, warnings)) or None

    # The operator's requests

    def enable(self) -> None:
        measured = self._require_idle()
        space = self.stored.space
        margins = space.margins(space.command_of(measured))[: len(space.workspace.breaches)]
        if -margins.min() > self._profile.limits.max_overshoot_m:
            raise ArmFault(f"The arm is outside its limits: {space.breaches[margins.argmin()]}. Home it first.")
        self.watchdog.check_observations()
        self._begin(Mode.STARTING, self._run_policy())

    def home(self) -> None:
        self._begin_move(Mode.HOMING, lambda start: self.stored.checked_path([start, self.stored.home], "home"))

    def park(self) -> None:
        if self.stored.park is None:
            raise ArmFault("The profile has no park pose.")
        self._begin_move(Mode.PARKING, self.stored.path_to_park)

    def release(self) -> None:
        self._require_idle()
        self._begin(Mode.RELEASING, self._open_grippers())

    def stop(self) -> None:
        """Never refused. It also ends the parking of a node that is closing."""
        if self.mode in _MOVING:
            self._halt("Parking was stopped." if self._is_closing else None)

    def clear(self) -> None:
        if self.mode != Mode.FAULT:
            raise ArmFault(f"There is no fault to clear: the arm is {self.mode}.")
        self.fault, self._is_obstructed = None, False
        self._begin(Mode.RECOVERING, self.driver.recover())

    def close(self) -> None:
        """Stops. Arms without brakes then park, if that is safe. Tick on until the mode is CLOSED."""
        if not self._is_closing:
            self.stop()
            connecting = self._activity if self.mode == Mode.CONNECTING else None
            self._is_closing = True
            self._begin(Mode.CLOSING, self._park_and_close(connecting))

    # The policy

    def take_chunk(self, stamp_ns: int, targets: np.ndarray) -> None:
        if self.mode == Mode.RUNNING and self.run is not None:
            try:
                self.run.take_chunk(stamp_ns, targets)
            except ArmFault as fault:
                self._halt(str(fault))

    def refuse_chunk(self, cause: str) -> None:
        if self.mode == Mode.RUNNING:
            self._halt(cause)

    # The loop

    def commanded(self) -> ArmState | None:
        """What the arms are told to do now. At rest, and in a dry run, it is what they hold."""
        if self.measured is None:
            return None
        held = self.driver.held(self.measured)
        if self.motion is None or self.motion.sent is None or self.is_dry_run:
            return held
        sent = self.motion.sent
        return self.motion.space.state_of(sent.limited, np.where(np.isnan(sent.grippers), held.grippers, sent.grippers))

    def tick(self) -> Sent | None:
        """Gives the command that it sent, if any. A driver that cannot connect closes, with a `farewell`."""
        before = self.motion and self.motion.sent
        try:
            if self.mode == Mode.RUNNING:  # first, because a stall makes everything else look silent
                self.watchdog.check_clocks()
            if self._is_connected and not (self._has_let_go and self.driver.is_stopped()):
                self._read()
            self._resume()
        except AnchorAlignError as fault:
            self._is_closing |= self.mode == Mode.CONNECTING
            self._is_obstructed |= isinstance(fault, Obstruction)
            self._halt(str(fault))
        return self.motion.sent if self.motion and self.motion.sent is not before else None

    def _read(self) -> None:
        try:
            self.measured, self.unreadable = self.driver.read(), None
        except AnchorAlignError as error:
            self.measured, self.unreadable = None, str(error)
            if self.mode == Mode.FAULT and self._clock.steady_s() - self.halted_s < _IDLE_GRACE_S:
                self._add_cause(self.unreadable)  # an xArm's error code comes after its first refusal
            is_lasting = self._clock.steady_s() - self._read_s > _IDLE_GRACE_S
            if self.mode in _MOVING or (self.mode == Mode.DISABLED and is_lasting):
                raise
        else:
            self._read_s = self._clock.steady_s()

    def _add_cause(self, cause: str) -> None:
        if self.fault is not None and cause not in self.fault:
            self.fault += f" {cause}"

    def _resume(self) -> None:
        if self._activity is None:
            return
        try:
            next(self._activity)
        except StopIteration:
            if self.mode in _MOVING:
                self.driver.stop()
            self._activity = self.motion = None
            self.mode = Mode.CLOSED if self._is_closing else Mode.DISABLED

    def _halt(self, fault: str | None) -> None:
        self.halted_s = self._clock.steady_s()
        if self.mode in _MOVING:  # an arm that we do not drive is its user's to guide by hand
            self.driver.stop()
        self._activity = self.motion = None
        if self._is_closing:
            self.farewell = self.farewell or fault
            self._activity = None if self._has_let_go else self._let_go(may_fall=False)
            self.mode = Mode.CLOSING if self._activity else Mode.CLOSED
        else:
            self.fault = self.fault or fault
            self.mode = Mode.FAULT if self.fault else Mode.DISABLED

    def _require_idle(self) -> ArmState:
        if self.mode == Mode.FAULT:
            raise ArmFault(f"A fault is latched. Remove its cause, then clear it: {self.fault}")
        if self.mode != Mode.DISABLED:
            raise ArmFault(f"The arm is {self.mode}. Stop it, or wait.")
        if self.measured is None:
            raise ArmFault(self.unreadable or "The arm has not been read yet. Try again.")
        return self.measured

    def _begin(self, mode: Mode, activity: Steps) -> None:
        self.mode, self._activity = mode, activity

    def _begin_move(self, mode: Mode, find_path: Callable[[np.ndarray], np.ndarray]) -> None:
        start = self.stored.space.command_of(self.driver.held(self._require_idle()))
        if self._planner is None:
            self._begin(mode, self._follow(find_path(start)))
        else:
            goal = self.stored.home if mode == Mode.HOMING else self.stored.park
            assert goal is not None
            self._begin(mode, self._plan_and_follow(self._planner, start, goal))

    # Activities

    def _connect(self) -> Steps:
        yield from self.driver.connect()
        self._is_connected, self._read_s = True, self._clock.steady_s()
        yield  # so that the first reading is there before any request

    def _start(self, space: Space, speed_share: float = 1) -> Steps:
        yield from self.driver.start(space.kind)
        self._has_moved = not self.is_dry_run
        self.motion = Motion(space, self.stored.space, self._profile, self.driver, self._now(), speed_share)
        self.motion.is_followed = not self.is_dry_run

    def _now(self) -> ArmState:
        assert self.measured is not None
        return self.measured

    def _run_policy(self) -> Steps:
        yield from self._start(self._policy_space)
        assert self.motion is not None
        self.run = PolicyRun(self.arms, self.driver, self.motion, self.watchdog, self._clock, self._now())
        self.mode = Mode.RUNNING
        while True:
            self.run.tick(self._now())
            yield

    def _plan_and_follow(self, planner: Planner, start: np.ndarray, goal: np.ndarray) -> Steps:
        corners = yield from planner.plan(start, goal)
        yield from self._follow(self.stored.checked_path([start, *corners, goal], "that MoveIt planned"))

    def _follow(self, path: np.ndarray) -> Steps:
        if self.is_dry_run:  # the path was checked, and the arm would not follow it
            return
        yield from self._start(self.stored.space, self._profile.playback.homing_speed_share)
        assert self.motion is not None
        limiter, untouched = self.motion.limiter, np.full(len(path[0]), np.nan)
        if limiter.lead(limiter.command, path[0]) > _DISPLACED_LEAD:
            raise ArmFault("The arm moved after its path was checked. Try again when it is still.")
        index, started_s = 0, self._clock.steady_s()
        settled_ticks = 0
        while settled_ticks < _SETTLE_S * self._profile.playback.command_rate_hz:
            if (now_s := self._clock.steady_s()) - started_s > self._profile.limits.homing_timeout_s:
                raise ArmFault(f"The move outlasted limits.homing_timeout_s: {limiter.blocked_by or 'it is too slow'}.")
            while index < len(path) - 1 and limiter.lead(limiter.command, path[index]) < _CARROT_LEAD:
                index += 1
            settled_ticks += limiter.lead(limiter.command, path[index]) < _ARRIVED_LEAD
            self.motion.step(path[index], untouched, self._now(), now_s)
            yield

    def _open_grippers(self) -> Steps:
        yield from self._start(self.stored.space)
        assert self.motion is not None
        here, started_s = self.motion.limiter.command, self._clock.steady_s()
        while (now_s := self._clock.steady_s()) - started_s < _RELEASE_S:
            self.motion.step(here, np.ones(len(here)), self._now(), now_s)
            yield

    def _park_and_close(self, connecting: Steps | None) -> Steps:
        if self.driver.has_brakes:
            yield from self._let_go(may_fall=True)
            return
        if connecting is not None:  # its motors may already be on
            yield from connecting
        measured = self.driver.read()
        assert measured.joints is not None
        if self._has_moved and not self.stored.is_lying_down(measured.joints):
            if self._is_obstructed:
                raise ArmFault("The arm was not parked, because something may still be in its way.")
            self.mode = Mode.PARKING
            yield from self._follow(self.stored.path_to_park(self.stored.space.command_of(self.driver.held(measured))))
            self.driver.stop()
            self.mode, self.motion, measured = Mode.CLOSING, None, self._now()
        assert measured.joints is not None
        if not self.stored.is_lying_down(measured.joints):
            raise ArmFault("Parking did not bring the arm down." if self._has_moved else NEVER_MOVED)
        yield from self._let_go(may_fall=True)

    def _let_go(self, may_fall: bool) -> Steps:
        self._has_let_go = True
        deadline_s = self._clock.steady_s() + _CONFIRM_STOP_S
        while not self.driver.is_stopped() and self._clock.steady_s() < deadline_s:
            yield
        if not self.driver.is_stopped():
            self.farewell = self.farewell or "The arm did not confirm its stop. It ends at its last target."
        yield from self.driver.close(may_fall)
