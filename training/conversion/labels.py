"""What a demonstrator meant: when the gripper was to be closed, and in which steps nothing was done."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

GRIPPER_MOVED = 0.05  # of its stroke
STILL_M, STILL_RAD, STILL_STROKE = 0.001, 0.003, 0.01
_PAUSE_S = 0.2


def gripper_intent(openings: np.ndarray) -> np.ndarray:
    """0 from the moment that a gripper starts to close until it starts to open, and 1 otherwise.

    Its opening will not do as an action: around a wide object it stays above a half, which means open.
    """
    intent = np.full(len(openings), np.nan)
    closes: bool | None = None
    turned = 0  # the step at which the present intent began
    low = high = openings[0]
    for step, opening in enumerate(openings):
        low, high = min(low, opening), max(high, opening)
        falls, rises = opening < high - GRIPPER_MOVED, opening > low + GRIPPER_MOVED
        if (falls and closes is not True) or (rises and closes is not False):
            closes = bool(falls and closes is not True)
            at_rest = np.abs(openings[turned:step] - (high if closes else low)) <= STILL_STROKE
            began = turned + np.flatnonzero(at_rest)[-1] + 1
            intent[turned:began], turned, low, high = closes, began, opening, opening
    intent[turned:] = openings[0] > 0.5 if closes is None else not closes
    return intent


def busy_steps(motion: np.ndarray, rate_hz: float) -> np.ndarray:
    """The moments that are left when pauses are cut out. `motion` has a row for each, in units of what counts as still.

    A slow creep keeps a step each time that it adds up to one unit, so no action grows large and none is lost.
    """
    width = min(math.ceil(_PAUSE_S * rate_hz), len(motion) - 1)
    is_still = (np.ptp(sliding_window_view(motion, width + 1, axis=0), axis=-1) <= 1).all(axis=-1)
    is_idle = np.convolve(is_still, np.ones(max(width, 1))) > 0
    kept, paused_at = [], 0
    for step in range(len(motion) - 1):
        if not is_idle[step] or np.abs(motion[step + 1] - motion[paused_at]).max() > 1:
            kept.append(step)
            paused_at = step + 1
    return np.array(kept, int)
