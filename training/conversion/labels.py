"""What a demonstrator meant: when the gripper was to be closed, and in which steps nothing was done."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

GRIPPER_MOVED = 0.05  # of its stroke
STILL_M, STILL_RAD, STILL_STROKE = 0.001, 0.003, 0.01
_PAUSE_S = 0.2
_SAG_SHARE, _TRIGGER_SHARE = 0.15, 0.3  # of its travel in the demonstration
_POLL_STEPS = 3


def gripper_intent(openings: np.ndarray, is_command: bool = False) -> np.ndarray:
    """0 from the moment that a gripper starts to close until it starts to open, and 1 otherwise.

    Its opening will not do as an action: around a wide object it stays above a half, which means open. Fingers may sag
    and a trigger may ease without meaning it, but fingers that part at all let go.
    """
    closing = max(GRIPPER_MOVED, (_TRIGGER_SHARE if is_command else _SAG_SHARE) * np.ptp(openings))
    opening_again = closing if is_command else GRIPPER_MOVED
    intent = np.full(len(openings), np.nan)
    closes: bool | None = None
    turned = 0  # the step at which the present intent began
    low = high = openings[0]
    for step, opening in enumerate(openings):
        low, high = min(low, opening), max(high, opening)
        falls = closes is not True and opening < high - closing
        if falls or (closes is not False and opening > low + opening_again):
            closes = bool(falls)
            began = turned + _start_of_motion(openings[turned : step + 1] * (-1 if closes else 1))
            intent[turned:began], turned, low, high = closes, began, opening, opening
    intent[turned:] = openings[0] > 0.5 if closes is None else not closes
    return intent


def _start_of_motion(rising: np.ndarray) -> int:
    """Of the motion that goes on at its end. A polled reading stands still for a few steps within one."""
    began = len(rising) - 1
    for step in np.flatnonzero(np.diff(rising) > 1.5 * STILL_STROKE)[::-1] + 1:
        if began - step > _POLL_STEPS:
            break
        began = int(step)
    return began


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
