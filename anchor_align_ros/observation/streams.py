"""Aligns cameras and joint states on their header stamps."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from anchor_align_ros.errors import InputError
from anchor_align_ros.observation.images import decode_image
from anchor_align_ros.robot.profile import pose_channels

NS_PER_S = 1_000_000_000


def stamp_ns_of(message: Any) -> int:
    return message.header.stamp.sec * NS_PER_S + message.header.stamp.nanosec


def pose_readings(arm: str, message: Any) -> dict[str, float]:
    """A PoseStamped, as channels."""
    position, turn = message.pose.position, message.pose.orientation
    values = position.x, position.y, position.z, turn.x, turn.y, turn.z, turn.w
    return dict(zip(pose_channels(arm), values, strict=True))


def joint_readings(names: Sequence[str], positions: Sequence[float]) -> dict[str, float]:
    if len(positions) not in (0, len(names)):  # JointState allows a message of only velocities or efforts
        raise InputError(
            f"A joint state has {len(names)} names but {len(positions)} positions. Publish one position for each name."
        )
    return dict(zip(names, positions, strict=False))


def _same_bytes(first: Any, second: Any) -> bool:
    # The sparse look settles nearly every pair, and costs nothing beside a whole frame.
    first, second = np.frombuffer(first, np.uint8), np.frombuffer(second, np.uint8)
    return np.array_equal(first[::997], second[::997]) and np.array_equal(first, second)


@dataclass(frozen=True)
class Observation:
    images: Mapping[str, np.ndarray]  # upright RGB uint8, by camera name
    state: np.ndarray  # raw, in the order of the channels asked for


@dataclass(frozen=True)
class Snapshot:
    """The messages behind one observation. Decoding waits, because most frames are never used."""

    stamp_ns: int
    image_messages: Mapping[str, Any]
    state: np.ndarray

    def decode(self) -> Observation:
        images = {}
        for camera, message in self.image_messages.items():
            try:
                images[camera] = decode_image(message)
            except InputError as error:
                raise InputError(f"Camera {camera!r}: {error}") from None
        return Observation(images, self.state)


class NoObservation(Exception):
    """The streams do not make an observation right now. The message says why."""


def samples_at(stamps_ns: Mapping[str, Sequence[int]], stamp_ns: int, max_skew_ns: int) -> dict[str, int | None]:
    """The one rule of alignment, live and in conversion: which of each stream's rising stamps an observation takes.

    It is the newest that is not after the observation, and None if that is more than `max_skew_ns` before it.
    With no skew allowed, that is the set of messages with one stamp.
    """
    indices: dict[str, int | None] = {}
    for name, stamps in stamps_ns.items():
        index = bisect_right(stamps, stamp_ns) - 1
        indices[name] = index if index >= 0 and stamp_ns - stamps[index] <= max_skew_ns else None
    return indices


class Streams:
    """The recent samples of each camera and state channel.

    A real sensor is noisy, so with `skips_repeats` a frame that equals the last is a stuck driver's, and no sample.
    """

    def __init__(
        self,
        cameras: Sequence[str],
        channels: Sequence[str],
        max_skew_ns: int,
        history_ns: int,
        skips_repeats: bool = False,
    ):
        self._cameras, self._channels = tuple(cameras), tuple(channels)
        self._max_skew_ns, self._history_ns = max_skew_ns, history_ns
        self._stamps_ns: dict[str, list[int]] = {name: [] for name in (*cameras, *channels)}
        self._samples: dict[str, list[Any]] = {name: [] for name in self._stamps_ns}
        self._skips_repeats = skips_repeats
        self._repeating: set[str] = set()
        self.counts = dict.fromkeys(self._samples, 0)

    def add_image(self, camera: str, message: Any) -> None:
        samples = self._samples[camera]
        if self._skips_repeats and samples and _same_bytes(samples[-1].data, message.data):
            self._repeating.add(camera)
        else:
            self._repeating.discard(camera)
            self._add(camera, stamp_ns_of(message), message)

    def add_pose(self, arm: str, message: Any) -> None:
        for name, value in pose_readings(arm, message).items():
            self._add(name, stamp_ns_of(message), value)

    def add_joint_state(self, message: Any) -> None:
        """Channels are matched by name: they may come in any order, among others, over several messages."""
        stamp_ns = stamp_ns_of(message)
        for name, position in joint_readings(message.name, message.position).items():
            if name in self._channels:
                self._add(name, stamp_ns, position)

    def _add(self, name: str, stamp_ns: int, sample: Any) -> None:
        stamps_ns, samples = self._stamps_ns[name], self._samples[name]
        # A stamp that goes back means that the source restarted, so its "later" samples are void.
        kept = slice(bisect_left(stamps_ns, stamp_ns - self._history_ns), bisect_left(stamps_ns, stamp_ns))
        self._stamps_ns[name], self._samples[name] = [*stamps_ns[kept], stamp_ns], [*samples[kept], sample]
        self.counts[name] += 1

    def silent(self) -> list[str]:
        return [name for name, samples in self._samples.items() if not samples]

    def newest_stamps_ns(self) -> dict[str, int]:
        return {name: stamps_ns[-1] for name, stamps_ns in self._stamps_ns.items() if stamps_ns}

    def explain_delay(self) -> str:
        """Which stream holds the newest observation back."""
        slowest, _ = self._slowest()
        return f"{slowest} repeats one picture" if slowest in self._repeating else f"{slowest} has stopped or is late"

    def newest(self) -> Snapshot:
        """The observation at the newest frame whose time every stream has reached."""
        if silent := self.silent():
            raise NoObservation(f"nothing has arrived for {', '.join(silent)}")
        slowest, reached_ns = self._slowest()
        for name, stamps_ns in self._stamps_ns.items():
            if stamps_ns[0] > reached_ns:
                raise NoObservation(f"{slowest} lags behind {name}")
        stamp_ns = max(each for camera in self._cameras for each in self._stamps_ns[camera] if each <= reached_ns)
        chosen = {}
        for name, index in samples_at(self._stamps_ns, stamp_ns, self._max_skew_ns).items():
            if index is None:
                raise NoObservation(f"{name} has no sample close to the newest of {slowest}")
            chosen[name] = self._samples[name][index]
        state = np.array([chosen[name] for name in self._channels], dtype=np.float64)
        return Snapshot(stamp_ns, {name: chosen[name] for name in self._cameras}, state)

    def _slowest(self) -> tuple[str, int]:
        return min(self.newest_stamps_ns().items(), key=itemgetter(1))
