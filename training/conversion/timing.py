"""Chooses the moments that become steps, and finds the gaps that no step may span."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anchor_align_ros.drivers.xarm_codes import RATE_ADVICE
from anchor_align_ros.errors import InputError
from anchor_align_ros.observation.streams import NS_PER_S, samples_at
from anchor_align_ros.robot.profile import Profile
from training.conversion.markers import Window
from training.conversion.tracks import Track

_SLOWEST_CAMERA = 1.1  # its usual interval, in steps
_EDGE_NS = NS_PER_S // 2  # a recorder's streams do not start and end at one instant
_PHASE_PULL = 0.05  # lets the steps lock on to a camera that is up to 0.8% off a multiple of their rate
_STILL = 0.003  # metres or radians
_FRAME_NS = 35_000_000


@dataclass(frozen=True)
class Gap:
    """From the last sound sample to the next."""

    start_ns: int
    end_ns: int
    cause: str
    is_harmless: bool = False  # the arm is known to have stood still throughout


class Timeline:
    """The streams that every observation needs, on one rising clock. `held` ones say something only when they move."""

    def __init__(
        self, profile: Profile, cameras: Mapping[str, Track], sensors: Mapping[str, Track], held: Sequence[Track]
    ):
        self._period_ns = NS_PER_S / profile.rate_hz
        self._max_skew_ns = round(profile.limits.max_skew_s * NS_PER_S)
        self._cameras, self._sensors, self._held = list(cameras), sensors, held
        self._with_repeats = {**cameras, **sensors}
        self.tracks = {
            name: track[~track.is_repeat] if track.is_repeat.any() else track
            for name, track in self._with_repeats.items()
        }
        self._intervals_ns = {name: self._usual_interval_ns(name, profile) for name in self.tracks}
        self._stamps_ns = {name: track.stamps_ns.data for name, track in self.tracks.items()}  # views that give ints
        self.first_ns = min(int(track.stamps_ns[0]) for track in self._with_repeats.values())
        self.last_ns = max(int(track.stamps_ns[-1]) for track in self._with_repeats.values())

    def gaps(self, window: Window) -> list[Gap]:
        """Wherever the live node would have gone without an observation."""
        gaps: dict[tuple[int, int], Gap] = {}
        for name, track in self.tracks.items():
            stamps_ns = np.concatenate([[self.first_ns], track.stamps_ns, [self.last_ns]])
            interval_ns = self._intervals_ns[name]
            longest_ns = np.full(
                len(stamps_ns) - 1, max(self._max_skew_ns + min(interval_ns, _FRAME_NS), 1.5 * interval_ns)
            )
            longest_ns[[0, -1]] = max(_EDGE_NS, longest_ns[0])
            for index in np.flatnonzero(np.diff(stamps_ns) > longest_ns):
                start_ns, end_ns = stamps_ns[index : index + 2].tolist()
                if start_ns < window.end_ns and end_ns > window.start_ns:
                    gaps.setdefault((start_ns, end_ns), self._gap(name, start_ns, end_ns))
        return sorted(gaps.values(), key=lambda gap: gap.start_ns)

    def steps(self, window: Window, gaps: Collection[Gap]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Their stamps, and each stream's values. A step is an observation that the live node could have made."""
        frames_ns = np.unique(np.concatenate([self.tracks[camera].stamps_ns for camera in self._cameras]))
        frames_ns = frames_ns[(window.start_ns <= frames_ns) & (frames_ns <= window.end_ns)]
        for gap in gaps:
            frames_ns = frames_ns[(frames_ns <= gap.start_ns) | (gap.end_ns <= frames_ns)]
        reached_ns = min(stamps[-1] + self._intervals_ns[name] for name, stamps in self._stamps_ns.items())
        fit: dict[int, Any] = {}
        for stamp_ns in frames_ns[frames_ns <= reached_ns].tolist():
            if None not in (taken := samples_at(self._stamps_ns, stamp_ns, self._max_skew_ns)).values():
                fit[stamp_ns] = taken
        chosen_ns = list(self._evenly(list(fit), fit))
        values = {name: track.values[[fit[each][name] for each in chosen_ns]] for name, track in self.tracks.items()}
        return np.array(chosen_ns, np.int64), values

    def _evenly(self, stamps_ns: Sequence[int], taken: Mapping[int, Mapping[str, int]]) -> Iterator[int]:
        """Each is the nearest to its due time among those at which every camera has a new frame."""
        index, late_ns = 0, 0.0
        while index < len(stamps_ns):
            yield (last_ns := stamps_ns[index])
            new = index + 1
            while new < len(stamps_ns) and any(
                taken[stamps_ns[new]][name] == taken[last_ns][name] for name in self._cameras
            ):
                new += 1
            due_ns = last_ns + round(self._period_ns - (1 - _PHASE_PULL) * late_ns)
            index = bisect_left(stamps_ns, due_ns, new)
            before_ns, after_ns = stamps_ns[index - 1], stamps_ns[index] if index < len(stamps_ns) else np.inf
            # Where the frames end, no later step could make up for a short one.
            early_ns = self._period_ns / (2 if after_ns - due_ns < self._period_ns else 10)
            if index > new and due_ns - before_ns < min(after_ns - due_ns, early_ns):
                index -= 1
            late_ns = stamps_ns[index] - due_ns if index < len(stamps_ns) else 0
            late_ns *= late_ns <= self._period_ns / 2  # after a missing frame, the beat starts afresh

    def _usual_interval_ns(self, name: str, profile: Profile) -> int:
        stamps_ns, is_camera = np.unique(self.tracks[name].stamps_ns), name in self._cameras
        if len(stamps_ns) < 2:
            if len(self.tracks[name]) > 1:
                raise InputError(f"All messages of {name} have one stamp. Convert with --receive-time.")
            frozen = self._with_repeats[name].is_repeat.any()
            raise InputError(
                f"The camera {name!r} is frozen: it repeats one picture."
                if frozen
                else f"It has only one sample of {name}."
            )
        interval_ns = int(np.median(np.diff(stamps_ns)))
        rate = f"{NS_PER_S / interval_ns:.3g} Hz"
        if is_camera and interval_ns > _SLOWEST_CAMERA * self._period_ns:
            raise InputError(
                f"The camera {name!r} gives new frames at {rate}, and the profile's rate_hz is {profile.rate_hz:g}. "
                "No frame is used twice, so lower rate_hz or record again."
            )
        if not is_camera and interval_ns > max(1.05 * self._max_skew_ns, 0 if self._max_skew_ns else self._period_ns):
            raise InputError(
                f"{name} comes at {rate}, so most readings are older than limits.max_skew_s allows. "
                f"Record it faster, or raise that limit. For an xArm's joints: {RATE_ADVICE}"
            )
        return interval_ns

    def _gap(self, name: str, start_ns: int, end_ns: int) -> Gap:
        track, is_camera = self._with_repeats[name], name in self._cameras
        if track.is_repeat[(start_ns < track.stamps_ns) & (track.stamps_ns < end_ns)].any():
            cause = f"is frozen, and repeats one {'picture' if is_camera else 'reading'},"
        else:
            cause = "has a gap, with no message,"
        subject = f"The camera {name!r}" if is_camera else name
        cause = f"{subject} {cause} for {(end_ns - start_ns) / NS_PER_S:.2f} s"
        return Gap(
            start_ns, end_ns, cause, is_camera and self._stood_still(start_ns, end_ns - self._intervals_ns[name])
        )

    def _stood_still(self, start_ns: int, end_ns: int) -> bool:
        def within(track: Track) -> Track:
            first, last = np.searchsorted(track.stamps_ns, [start_ns, end_ns], "right")
            return track[max(first - 1, 0) : last]

        for seen in map(within, self._sensors.values()):
            if not seen or np.diff(np.concatenate([[start_ns], seen.stamps_ns, [end_ns]])).max() > _EDGE_NS:
                return False
        return all(
            np.ptp(seen.values) <= _STILL for seen in map(within, [*self._sensors.values(), *self._held]) if seen
        )
