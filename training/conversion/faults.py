"""Readings and commands that cannot be what the arm did, or was told."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from training.conversion.tracks import Track

_LEAP, _LEAP_RATIO = 0.01, 4  # metres or radians; and against the next change
_ABANDONED = 0.125  # of the largest lead: 2 cm with the shipped limits
_ADVICE = "or use --actions measured"


def with_repeats_marked(joints: Sequence[Track], max_skew_ns: int) -> list[Track]:
    """For one arm's joints that come in one message. If all keep their readings and then leap, they were frozen.

    An arm that really rested starts gently.
    """
    changes = np.zeros(len(joints[0]) - 1)
    for joint in joints:
        changes = np.maximum(changes, np.abs(np.diff(joint.values)))
    ends, stamps_ns = np.flatnonzero(changes), joints[0].stamps_ns
    starts, following = np.append(0, ends + 1)[:-1], np.append(changes[ends], np.inf)[1:]
    is_long = stamps_ns[ends] - stamps_ns[starts] > max_skew_ns
    is_frozen = is_long & (changes[ends] > np.maximum(_LEAP, _LEAP_RATIO * following))
    is_repeat = np.zeros(len(stamps_ns), bool)
    for start, end in zip(starts[is_frozen], ends[is_frozen], strict=True):
        is_repeat[start + 1 : end + 1] = True
    return [replace(joint, is_repeat=is_repeat) for joint in joints]


def jumps(sizes: np.ndarray, subject: str) -> dict[int, str]:
    """By step. `sizes` are each step's, as shares of the largest that is allowed."""
    return {
        int(step): f"{subject} jumps by {sizes[step]:.1f} times the limit of a step"
        for step in np.flatnonzero(sizes > 1)
    }


def stray_commands(commands: np.ndarray, leads: np.ndarray, subject: str = "arm") -> dict[int, str]:
    """By step, for one arm. `leads` are its distances from its commands, as shares of the largest that is allowed."""
    cause = f"The commands are far from the {subject} (check their frame and units, {_ADVICE})"
    faults = dict.fromkeys(np.flatnonzero(np.maximum(leads[:-1], leads[1:]) > 1).tolist(), cause)
    changed = np.flatnonzero((commands[:-1] != commands[1:]).any(axis=-1)) + 1
    for first, end in pairwise([0, *changed.tolist(), len(commands)]):
        nearest = first + int(leads[first:end].argmin())
        if leads[nearest:end].max() - leads[nearest] > _ABANDONED:
            cause = f"The {subject} moves away from a command that stays the same (check the teleoperation, {_ADVICE})"
            faults |= dict.fromkeys(range(nearest, min(end, len(commands) - 1)), cause)
    return faults
