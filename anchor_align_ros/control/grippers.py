"""Keeps a wavering policy from rattling the grippers."""

import numpy as np

from anchor_align_ros.robot.limits import Playback

_RESPONSE_S = 2.0
_MOVED = 0.02


class Grippers:
    """A command is NaN until the policy has asked for something clearly."""

    def __init__(self, settings: Playback, count: int):
        self.commands = np.full(count, np.nan)
        self.warning: str | None = None
        self._settings = settings
        self._asked: dict[int, tuple[float, float]] = {}  # when each was told to move, and where it was

    def follow(self, targets: np.ndarray, measured: np.ndarray, now_s: float) -> None:
        band = self._settings.gripper_hysteresis / 2
        if self._settings.gripper == "binary":
            wanted = np.where(np.abs(targets - 0.5) > band, targets.round(), self.commands)
        else:
            # The ends are always reachable, so a grasp gets its full force.
            snapped = np.where(np.abs(targets - 0.5) > 0.5 - band, targets.round(), targets)
            is_near = (np.abs(snapped - self.commands) <= band) & (snapped == targets) & (snapped % 1 != 0)
            wanted = np.where(is_near, self.commands, snapped)
        # A grasp that was already made cannot close further, so only a change of command must show.
        is_first_change = np.isnan(self.commands) & (np.abs(wanted - measured) > 0.9)
        for index in np.flatnonzero(is_first_change | (np.abs(wanted - self.commands) > 0.5)):
            self._asked[int(index)] = now_s, measured[index]
        self.commands = wanted
        self._watch_readings(measured, now_s)

    def _watch_readings(self, measured: np.ndarray, now_s: float) -> None:
        for index, (asked_s, opening) in list(self._asked.items()):
            if abs(measured[index] - opening) > _MOVED:
                del self._asked[index]
                self.warning = None
            elif now_s - asked_s > _RESPONSE_S:
                self.warning = "A gripper was told to move, but its reading never changed. It is stuck or stale."
