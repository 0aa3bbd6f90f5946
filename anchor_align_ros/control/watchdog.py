"""Notices what has gone quiet or wrong around a moving arm. Each check raises ArmFault."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from anchor_align_ros.control.driver import Clock
from anchor_align_ros.control.limiter import Limiter
from anchor_align_ros.control.spaces import Space
from anchor_align_ros.errors import ArmFault, Obstruction
from anchor_align_ros.observation.streams import NS_PER_S
from anchor_align_ros.robot.action_space import ArmState
from anchor_align_ros.robot.limits import ArmLimits

# Timeouts trip a little early, so that the stop itself falls within them.
TIMEOUT_SHARE = 0.8
HEARTBEAT_PERIOD_S = 0.05
_CLOCK_JUMP_S = 0.1
# Shares of the lead limits. A soft arm rests a little off its command.
_STIFF_ARMS_LEAD, _SOFT_ARMS_LEAD, _PUSHED_LEAD, _PROGRESS = 0.1, 0.5, 1.5, 0.05
_OVERSPEED = 1.5
_SPEED_WINDOW_S = 0.3  # reports come in bursts, which a shorter one would take for speed


@dataclass(frozen=True)
class Heartbeat:
    """What the policy node says of itself, many times a second and also while its model runs."""

    observed_ns: int  # the stamp of the newest observation that it could act on
    instruction_since_ns: int = 0
    problem: str = ""  # why there is no newer one
    has_failed: bool = False
    targets_are_commands: bool = False  # or else where the measured arm should be


class PolicyWatchdog:
    def __init__(self, limits: ArmLimits, clock: Clock):
        self._limits, self._clock = limits, clock
        self.heartbeat: Heartbeat | None = None
        self._heard_s = 0.0
        self.restart()

    def restart(self) -> None:
        self._ticked_s = self._chunk_s = self._clock.steady_s()
        self._ticked_ns = self._clock.stamp_ns()

    def hear(self, heartbeat: Heartbeat) -> None:
        self.heartbeat, self._heard_s = heartbeat, self._clock.steady_s()

    def count_chunk(self) -> None:
        self._chunk_s = self._clock.steady_s()

    def check(self) -> None:
        self.check_observations()
        if self._ticked_s - self._chunk_s > TIMEOUT_SHARE * self._limits.chunk_timeout_s:
            raise ArmFault(
                f"No chunk has come within limits.chunk_timeout_s = {self._limits.chunk_timeout_s:g} s. "
                "The model hangs, or is too slow on this machine."
            )

    def check_observations(self) -> None:
        heartbeat, max_age_s = self.heartbeat, self._limits.max_age_s
        if heartbeat is None:
            raise ArmFault("The policy node has not reported yet. It may still be loading.")
        if heartbeat.has_failed:
            raise ArmFault(f"The policy failed: {heartbeat.problem}")
        age_s = (self._clock.stamp_ns() - heartbeat.observed_ns) / NS_PER_S
        if -_CLOCK_JUMP_S < age_s < TIMEOUT_SHARE * max_age_s:
            return
        if self._clock.steady_s() - self._heard_s > max_age_s / 3:
            raise ArmFault("The policy node has gone silent. It has died, frozen or been deactivated.")
        if age_s < 0:
            raise ArmFault("The policy's observations are stamped in the future. Synchronise the clocks.")
        raise ArmFault(f"The policy has no observation within limits.max_age_s = {max_age_s:g} s: {heartbeat.problem}.")

    def check_clocks(self) -> None:
        now_s, now_ns = self._clock.steady_s(), self._clock.stamp_ns()
        elapsed_s = now_s - self._ticked_s
        jump_s = (now_ns - self._ticked_ns) / NS_PER_S - elapsed_s
        self._ticked_s, self._ticked_ns = now_s, now_ns
        if abs(jump_s) > _CLOCK_JUMP_S:
            raise ArmFault(f"The clock jumped by {jump_s:+.2f} s, so no stamp can be trusted. Check time services.")
        if elapsed_s > self._limits.driver_timeout_s:
            raise ArmFault(f"The arm node stalled for {elapsed_s:.2f} s. Free a processor core for it.")


class MotionWatchdog:
    """Compares the measured arm with its commands and its limits, for the length of one motion."""

    def __init__(self, space: Space, limits: ArmLimits, start: ArmState, is_stiff: bool):
        self._space, self._limits = space, limits
        self._floors = np.minimum(space.margins(space.command_of(start)), 0) - limits.max_overshoot_m
        self._straining_lead = _STIFF_ARMS_LEAD if is_stiff else _SOFT_ARMS_LEAD
        self._progress: tuple[float, np.ndarray] | None = None  # when the arm last kept up, and where
        self._joints: deque[tuple[float, np.ndarray]] = deque()

    def check_limits(self, measured: ArmState, now_s: float) -> None:
        outside = self._space.margins(self._space.command_of(measured)) < self._floors
        if outside.any():
            breach = self._space.breaches[outside.argmax()].replace(" would ", " was measured to ")
            raise Obstruction(f"The arm left its limits: {breach}. Check what moved it.")
        if measured.joints is not None:
            self._check_joint_speeds(measured.joints, now_s)

    def check_following(self, limiter: Limiter, arm: np.ndarray, now_s: float) -> None:
        """Deltas start again from a blocked arm, so its lead stays small. That it stands still gives it away."""
        lead = limiter.lead(arm, limiter.command)
        if self._progress is None or lead < self._straining_lead or limiter.lead(self._progress[1], arm) > _PROGRESS:
            self._progress = now_s, arm
        if lead > _PUSHED_LEAD or now_s - self._progress[0] > TIMEOUT_SHARE * self._limits.blocked_timeout_s:
            raise Obstruction("The arm does not follow its commands. Something blocks it, pushes it or has stopped it.")

    def _check_joint_speeds(self, joints: np.ndarray, now_s: float) -> None:
        self._joints.append((now_s, joints))
        while len(self._joints) > 1 and now_s - self._joints[1][0] >= _SPEED_WINDOW_S:
            self._joints.popleft()
        then_s, then = self._joints[0]
        speed_rad_s = np.abs(joints - then).max() / max(now_s - then_s, _SPEED_WINDOW_S)
        if speed_rad_s > _OVERSPEED * self._limits.max_joint_speed_rad_s:
            raise Obstruction(f"A joint turned at {speed_rad_s:.1f} rad/s. The arm may be near a singularity. Home it.")
