"""Turns overlapping, late chunks into one continuous reference."""

from bisect import bisect_right
from collections import deque
from operator import itemgetter

import numpy as np

from anchor_align_ros.control.spaces import Space
from anchor_align_ros.robot.profile import RobotProfile

MAX_ARM_LAG_S = 0.3  # how far the measured arm may trail the reference
_USUAL_ARM_LAG_S = 0.2
_SLOWEST_PACE = 0.25
_CLOCK_PULL_M_S = 0.01  # where the path stands still, time decides which step is next
_GRIPPER_LEVER_M = 0.005


class Playback:
    """The plan holds one row for each tick: each arm's command, then its gripper.

    *Played* time counts only while the reference advances. So a chunk that was observed while the arm waited
    starts at its beginning, however late it comes.
    """

    def __init__(self, space: Space, profile: RobotProfile, start: np.ndarray, grippers: np.ndarray):
        self._space, self._settings = space, profile.playback
        self._period_s, self._step_s = 1 / profile.playback.command_rate_hz, 1 / profile.rate_hz
        self._plan = _rows(start, grippers)[None]
        self._weights = np.append(space.lever_m, _GRIPPER_LEVER_M)
        self._pace = 1.0
        self._played_s = 0.0
        memory_s = profile.limits.max_chunk_age_s + MAX_ARM_LAG_S
        self._history: deque[tuple[float, float]] = deque(maxlen=int(memory_s / self._period_s) + 2)

    @property
    def reference(self) -> tuple[np.ndarray, np.ndarray]:
        """The command and the grippers that are due now."""
        return self._plan[0, :, :-1], self._plan[0, :, -1]

    @property
    def is_waiting(self) -> bool:
        return len(self._plan) == 1

    def advance(self, now_s: float, paused: bool) -> None:
        if not (paused or self.is_waiting):
            self._plan = self._plan[1:]
            self._played_s += self._pace * self._period_s
        self._history.append((now_s, self._played_s))

    def drop_plan(self) -> None:
        self._plan = self._plan[:1]

    def add(self, commands: np.ndarray, grippers: np.ndarray, observed_s: float, now_s: float) -> bool:
        """Takes a chunk whose first row is the observed arm. False if the arm has already made all its steps."""
        # The present reference leads, so that the chunk's quaternions take its sign.
        commands = self._space.mixable(np.concatenate([self.reference[0][None], commands]))[1:]
        chunk = _rows(commands, grippers)
        length_s = (len(chunk) - 1) * self._step_s
        made_s = self._made_s(chunk, length_s, observed_s)
        if made_s > length_s - self._period_s:
            return False
        # A chunk must last until the next one comes. If the model is too slow for that, the arm slows too.
        age_s = now_s - observed_s
        needed_s = _USUAL_ARM_LAG_S + age_s + max(age_s, self._settings.replan_s)
        self._pace = min(max(length_s / needed_s, _SLOWEST_PACE), 1)
        tick_s = self._pace * self._period_s
        self._blend_in(self._sample(chunk, np.append(np.arange(made_s, length_s, tick_s), length_s)))
        return True

    def _made_s(self, chunk: np.ndarray, length_s: float, observed_s: float) -> float:
        """How much of the chunk lies behind the reference.

        The clock alone would say too little, because the observed arm trailed its commands by a lag that only
        hardware can tell. So the nearest point of the path counts, within what the clock allows.
        """
        by_clock_s = self._played_s - self._played_at(observed_s)
        if by_clock_s >= length_s:
            return length_s
        most_s = min(self._played_s - self._played_at(observed_s - MAX_ARM_LAG_S), length_s)
        times_s = np.append(np.arange(0, most_s, self._period_s / 4), most_s)
        gaps = (self._sample(chunk, times_s) - self._plan[0]) * self._weights
        costs_m = np.sqrt((gaps**2).sum(axis=(1, 2))) + _CLOCK_PULL_M_S * np.abs(times_s - by_clock_s)
        return times_s[costs_m.argmin()]

    def _played_at(self, time_s: float) -> float:
        index = bisect_right(self._history, time_s, key=itemgetter(0))
        return self._history[max(index - 1, 0)][1] if self._history else 0.0

    def _sample(self, chunk: np.ndarray, times_s: np.ndarray) -> np.ndarray:
        steps = times_s / self._step_s
        before = steps.astype(int).clip(0, len(chunk) - 2)
        return chunk[before] + (steps - before)[:, None, None] * (chunk[before + 1] - chunk[before])

    def _blend_in(self, plan: np.ndarray) -> None:
        """Fades from the old plan to the new. Once the old one has ended, only the gap between them fades."""
        count = min(round(self._settings.blend_s / self._period_s) + 1, len(plan))
        ticks = np.arange(count)
        shared = ticks.clip(max=len(self._plan) - 1)
        gaps = self._plan[shared] - plan[shared]
        share = ticks / max(count - 1, 1)
        fading = 1 - share**2 * (3 - 2 * share)
        plan[:count, :, :-1] += fading[:, None, None] * gaps[..., :-1]
        self._plan = plan


def _rows(commands: np.ndarray, grippers: np.ndarray) -> np.ndarray:
    return np.concatenate([commands, grippers[..., None]], axis=-1)
