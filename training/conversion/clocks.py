"""Puts all of a bag's streams on one rising clock."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from anchor_align_ros.errors import InputError
from anchor_align_ros.observation.streams import NS_PER_S
from anchor_align_ros.robot.limits import Limits
from training.conversion.tracks import BagTracks, Track

_RESET_NS = NS_PER_S  # a stamp that goes back by less is a late message
_ADVICE = "Synchronise the clocks when recording, or convert with --receive-time."


def on_rising_clocks(tracks: BagTracks, sensors: Collection[str], limits: Limits) -> Iterator[BagTracks]:
    """One part for each run of the clock, which a simulator resets. `sensors` are the channels that never pause."""
    dense = {**tracks.cameras, **{name: tracks.channels[name] for name in sensors}}
    starts = {name: _run_starts(track) for name, track in dense.items()}
    most, fewest = (pick(starts, key=lambda name: len(starts[name])) for pick in (max, min))
    if len(starts[most]) != len(starts[fewest]):
        raise InputError(f"The stamps of {most} jump back, and those of {fewest} do not. {_ADVICE}")
    borders = [0, *np.min([dense[name].order[starts[name]] for name in dense], axis=0), np.inf]
    for run in range(len(borders) - 1):
        own = {name: track[slice(*[0, *starts[name], len(track)][run : run + 2])] for name, track in dense.items()}
        yield _one_run(tracks, own, borders[run : run + 2], limits)


def _run_starts(track: Track) -> np.ndarray:
    """Where the stamps go back and stay back."""
    times_ns = track.stamps_ns if track.stamps_ns.any() else track.received_ns
    drops = np.flatnonzero(np.diff(times_ns) < -_RESET_NS) + 1
    around_ns = sliding_window_view(np.pad(times_ns, 3, mode="edge"), 6)[drops]
    return drops[around_ns[:, 3:].max(axis=1) < around_ns[:, :3].min(axis=1) - _RESET_NS // 2]


def _one_run(tracks: BagTracks, own: Mapping[str, Track], borders: list[float], limits: Limits) -> BagTracks:
    """Streams that are too sparse to show a reset are cut by their messages' places in the bag."""
    clock = _Clock(own, limits)

    def part(track: Track, name: str = "") -> Track:
        if name in own:
            return clock.stamped(own[name])
        track = track[slice(*np.searchsorted(track.order, borders))]
        # A teleoperation often runs on another machine, and a latched message is old. Receipt is near enough for both.
        has_own_clock = abs(clock.lag_s(track)) > limits.max_skew_s
        return clock.stamped(replace(track, stamps_ns=np.zeros_like(track.stamps_ns)) if has_own_clock else track)

    cameras = {name: part(track, name) for name, track in tracks.cameras.items()}
    channels = {name: part(track, name) for name, track in tracks.channels.items()}
    return BagTracks(cameras, channels, part(tracks.instructions), part(tracks.markers), clock.notes)


class _Clock:
    """The stamp that a message would have had if it was made when it was received, by the promptest stream.

    It is followed through the bag, because a simulator's clock runs at another speed than its recorder's.
    """

    def __init__(self, tracks: Mapping[str, Track], limits: Limits):
        self.notes: list[str] = []
        self._follow(None)
        if not (stamped := {name: track for name, track in tracks.items() if track.stamps_ns.any()}):
            return
        self._follow(max(stamped.values(), key=lambda track: np.ptp(track.received_ns)))
        lags_s = {name: self.lag_s(track) for name, track in stamped.items()}
        first, last = (pick(lags_s, key=lags_s.__getitem__) for pick in (min, max))
        self._follow(stamped[first])
        finding = f"{last} is stamped {(skew_s := lags_s[last] - lags_s[first]):.3f} s behind {first}."
        if skew_s > limits.max_age_s:  # the live node would hold
            raise InputError(f"{finding} {_ADVICE}")
        if skew_s > limits.max_skew_s:
            self.notes.append(f"{finding} Check that it is delay, and not its clock.")

    def lag_s(self, track: Track) -> float:
        lags_ns = (self._at(track.received_ns) - track.stamps_ns)[track.stamps_ns != 0]
        return float(np.median(lags_ns)) / NS_PER_S if len(lags_ns) else 0

    def stamped(self, track: Track) -> Track:
        """In the order of its stamps, and with one for each message."""
        if not track.stamps_ns.all():
            track = replace(track, stamps_ns=np.where(track.stamps_ns, track.stamps_ns, self._at(track.received_ns)))
        is_sorted = (track.stamps_ns[:-1] <= track.stamps_ns[1:]).all()
        return track if is_sorted else track[np.argsort(track.stamps_ns, kind="stable")]

    def _follow(self, track: Track | None) -> None:
        self._received_ns = self._delays_ns = np.zeros(1, np.int64)
        if track is not None:
            has_stamp = track.stamps_ns != 0
            self._received_ns = np.sort(track.received_ns[has_stamp])
            self._delays_ns = self._received_ns - np.sort(track.stamps_ns[has_stamp])

    def _at(self, received_ns: np.ndarray) -> np.ndarray:
        # Counted from the first, because a float cannot hold today's nanoseconds.
        start_ns, delay_ns = self._received_ns[0], self._delays_ns[0]
        drifts_ns = np.interp(received_ns - start_ns, self._received_ns - start_ns, self._delays_ns - delay_ns)
        return received_ns - delay_ns - drifts_ns.round().astype(np.int64)
