"""The last word on every command: follows any target, and never breaks a limit."""

import math

import numpy as np

from anchor_align_ros.control.spaces import Space
from anchor_align_ros.robot.limits import ArmLimits

PADDING = 0.002  # metres or radians kept from each boundary, because a joint-space stop is not straight
_SMOOTHING_S = 0.05
_CRUISE_SHARE = 0.96  # of the speed limits: a tool's speed for given joint speeds changes along the way
_BRAKING_SHARE = 0.8


def worsens(before: np.ndarray, after: np.ndarray, padding: float = PADDING) -> np.ndarray:
    """Which margins shrink to less than the padding. An arm that is outside may only come back."""
    return after < np.minimum(before, padding) - 1e-9


class Limiter:
    """It takes a step only if it could brake from there within all limits. Otherwise it brakes.

    Each step lasts one period, however late the tick comes, so a stall is never caught up on.
    """

    def __init__(self, space: Space, limits: ArmLimits, start: np.ndarray, period_s: float, speed_share: float = 1):
        self.command, self._space, self._period_s = start, space, period_s
        self.blocked_by: str | None = None
        self._velocity = np.zeros_like(space.step_between(start, start))
        self._speeds = speed_share * np.array(
            [limits.max_speed_m_s, limits.max_rotation_rad_s, limits.max_joint_speed_rad_s]
        )
        self._leads = np.array([limits.max_lead_m, limits.max_lead_rad, limits.max_lead_rad])
        self._sizes = space.sizes_at(start)
        self._margins = space.margins(start)

    def lead(self, measured: np.ndarray, command: np.ndarray) -> float:
        """How far `command` is from the measured arm, as a share of the lead limits."""
        return (self._sizes(self._space.step_between(measured, command)) / self._leads).max()

    def within_lead(self, measured: np.ndarray, target: np.ndarray, lead: float) -> np.ndarray:
        """`target`, drawn back towards the arm if its `lead` is too large."""
        return target if lead <= 1 else self._space.moved(measured, self._space.step_between(measured, target) / lead)

    def follow(self, target: np.ndarray) -> np.ndarray:
        error = self._space.step_between(self.command, target)
        # Slow enough to brake at the target, so the command never overshoots and has to turn back.
        braking_s = math.sqrt(self._space.ramp_s(error) / (2 * _BRAKING_SHARE)) + self._period_s
        wanted = error / max(_SMOOTHING_S, braking_s, self._travel_s(error) / _CRUISE_SHARE)
        velocity = self._changed_towards(wanted)
        ahead, margins = self._look_ahead(velocity)
        worse = worsens(self._margins, margins).any(axis=0)
        self.blocked_by = self._space.breaches[worse.argmax()] if worse.any() else None
        if worse.any() or self._travel_s(velocity) > (1 + _CRUISE_SHARE) / 2:
            velocity = self._changed_towards(np.zeros_like(velocity))
            velocity /= max(1, self._travel_s(velocity) / 0.99)
            ahead, margins = self._look_ahead(velocity)
            if worsens(self._margins, margins[0], padding=0).any():  # a boundary outranks the acceleration limit
                self._velocity = np.zeros_like(velocity)
                return self.command
        self.command, self._velocity, self._margins = ahead[0], velocity, margins[0]
        self._sizes = self._space.sizes_at(self.command)
        return self.command

    def _travel_s(self, step: np.ndarray) -> float:
        """The time that a step takes at the speed limits. For a velocity, it is the share of those limits."""
        return (self._sizes(step) / self._speeds).max()

    def _changed_towards(self, wanted: np.ndarray) -> np.ndarray:
        change = wanted - self._velocity
        return self._velocity + change / max(1, self._space.ramp_s(change) / self._period_s)

    def _look_ahead(self, velocity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The next command, then the middle and the end of a full stop from there."""
        durations_s = self._period_s + self._space.ramp_s(velocity) * np.array([0, 0.25, 0.5])
        ahead = self._space.moved(self.command, durations_s[:, None, None] * velocity)
        return ahead, self._space.margins(ahead)
