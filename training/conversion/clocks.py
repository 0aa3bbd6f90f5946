"""Puts all of a bag's streams on one rising clock."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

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
        yield _one_run(tracks, own, borders[run], borders[run + 1], limits)


def _one_run(tracks: BagTracks, own: Mapping[str, Track], first: float, end: float, limits: Limits) -> BagTracks:
    """Streams that are too sparse to show a reset are cut by their messages' places in the bag."""
    delay_ns, notes = _delay_ns(own, limits)

    def part(track: Track, name: str = "") -> Track:
        return _stamped(own[name] if name in own else track[(first <= track.order) & (track.order < end)], delay_ns)

    cameras, channels = (
        {name: part(track, name) for name, track in group.items()} for group in (tracks.cameras, tracks.channels)
    )
    return BagTracks(cameras, channels, part(tracks.instructions), part(tracks.markers), notes)


def _run_starts(track: Track) -> np.ndarray:
    stamped = np.flatnonzero(track.stamps_ns)
    if len(stamped) == 0:
        return np.flatnonzero(np.diff(track.received_ns) < -_RESET_NS) + 1
    starts = stamped[1:][np.diff(track.stamps_ns[stamped]) < -_RESET_NS]
    return starts - (track.stamps_ns[starts - 1] == 0)  # a clock that is reset starts at zero


def _delay_ns(tracks: Mapping[str, Track], limits: Limits) -> tuple[int, list[str]]:
    """From a stamp to its receipt. Streams that differ in it by more than the live node allows have two clocks."""
    delays_ns = {
        name: int(np.sort(delays)[len(delays) // 2])
        for name, track in tracks.items()
        if len(delays := (track.received_ns - track.stamps_ns)[track.stamps_ns != 0])
    }
    if not delays_ns:
        return 0, []
    first, last = (pick(delays_ns, key=delays_ns.__getitem__) for pick in (min, max))
    skew_s = (delays_ns[last] - delays_ns[first]) / NS_PER_S
    finding = f"{last} is stamped {skew_s:.3f} s behind {first}."
    if skew_s > limits.max_age_s:
        raise InputError(f"{finding} {_ADVICE}")
    return delays_ns[first], [f"{finding} Check that it is delay, and not its clock."] * (skew_s > limits.max_skew_s)


def _stamped(track: Track, delay_ns: int) -> Track:
    """In the order of its stamps. A message without one counts as just made when it was received."""
    track = replace(track, stamps_ns=np.where(track.stamps_ns != 0, track.stamps_ns, track.received_ns - delay_ns))
    return track[np.argsort(track.stamps_ns, kind="stable")]
