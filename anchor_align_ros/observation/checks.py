"""Judges a few seconds of each stream, and says how to mend what is wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from anchor_align_ros.errors import InputError
from anchor_align_ros.observation.images import decode_image
from anchor_align_ros.observation.streams import NS_PER_S
from anchor_align_ros.robot.limits import Limits

_FUTURE_S = 0.02


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "error"]
    subject: str
    message: str
    fix: str = ""


@dataclass(frozen=True)
class Timing:
    """When each of a stream's samples was stamped, and when it came, on this machine's clock."""

    stamps_ns: Sequence[int]
    arrivals_ns: Sequence[int]

    @property
    def age_s(self) -> float:
        return float(np.median(np.subtract(self.arrivals_ns, self.stamps_ns))) / NS_PER_S


def check_timing(
    subject: str, timing: Timing, end_ns: int, limits: Limits, min_rate_hz: float, rate_fix: str
) -> Iterator[Finding]:
    gaps_s = np.diff([*timing.arrivals_ns, end_ns]) / NS_PER_S
    # If the stamps have no gap, the pause was the listener's own.
    silence_s = np.minimum(gaps_s, np.append(np.diff(timing.stamps_ns), np.inf) / NS_PER_S).max()
    rate_hz, age_s = len(gaps_s) / max(gaps_s.sum(), 0.5), timing.age_s
    findings = []
    if rate_hz < 0.95 * min_rate_hz:
        findings.append(
            Finding("error", subject, f"It comes at {rate_hz:.0f} Hz, and needs {min_rate_hz:g}.", rate_fix)
        )
    elif silence_s > limits.max_age_s / 2:
        fix = "Check its cable, and that it shares no USB controller or busy processor core."
        findings.append(Finding("error", subject, f"It went silent for {silence_s:.2f} s.", fix))
    if not -_FUTURE_S < age_s < limits.max_age_s / 2:
        message = f"Its stamps are {abs(age_s):.3f} s {'behind' if age_s > 0 else 'ahead of'} this machine's clock."
        findings.append(
            Finding("error", subject, message, "Synchronise the clocks with chrony, and stamp each message.")
        )
    yield from findings or [Finding("ok", subject, f"{rate_hz:.0f} Hz, {1000 * age_s:.0f} ms old on arrival.")]


def check_skew(timings: dict[str, Timing], limits: Limits) -> Iterator[Finding]:
    ages_s = {subject: timing.age_s for subject, timing in timings.items()}
    if len(ages_s) > 1:
        first, last = min(ages_s, key=ages_s.__getitem__), max(ages_s, key=ages_s.__getitem__)
        if (skew_s := ages_s[last] - ages_s[first]) > limits.max_skew_s:
            fix = "Synchronise their clocks. If it is true delay, each observation waits for it."
            yield Finding("warning", last, f"It is stamped {skew_s:.3f} s behind {first}.", fix)


def check_frames(subject: str, first: Any, last: Any) -> Iterator[Finding]:
    try:
        pixels = [decode_image(message) for message in (first, last)]
    except InputError as error:
        yield Finding("error", subject, "Its images cannot be used.", str(error))
        return
    if first is not last and np.array_equal(pixels[0], pixels[1]):
        yield Finding("error", subject, "It repeats one picture.", "Uncover the lens, or restart its driver.")
    elif pixels[1].max() < 16:
        yield Finding("warning", subject, "Its picture is black.", "Uncover the lens, or turn on the light.")


def check_vendor_gripper(joint: str, values: Sequence[float], rate_hz: float) -> Iterator[Finding]:
    """xarm_ros2 repeats its first gripper reading twice a second with fresh stamps, and falls silent after a goal."""
    if len(set(values)) <= 1 and rate_hz < 5:
        state = "never changes" if values else "is silent"
        fix = "Name a joint of its own for the gripper in the profile, which the arm node fills by polling."
        yield Finding("warning", f"gripper {joint}", f"The vendor's reading {state}, so it may be stale.", fix)


def check_ranges(
    subject: str, names: Sequence[str], values: ArrayLike, low: ArrayLike, high: ArrayLike, fix: str
) -> Iterator[Finding]:
    """Other units show as values that the arm cannot have."""
    for name, value, least, most in zip(names, *np.broadcast_arrays(values, low, high), strict=True):
        if not least <= value <= most:
            yield Finding("error", subject, f"{name} reads {value:.4g}, outside {least:.3g} to {most:.3g}.", fix)
            return
