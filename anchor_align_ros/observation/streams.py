"""Aligns cameras and joint states on their header stamps."""

from collections import deque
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


class Streams:
    """The recent samples of each camera and state channel.

    An observation at time t takes each stream's newest sample that is not after t, and at most
    `max_skew_ns` before it. With no skew allowed, that is the set of messages with one stamp.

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
        self._samples: dict[str, deque[tuple[int, Any]]] = {name: deque() for name in (*cameras, *channels)}
        self._skips_repeats = skips_repeats
        self._repeating: set[str] = set()
        self.counts = dict.fromkeys(self._samples, 0)

    def add_image(self, camera: str, message: Any) -> None:
        samples = self._samples[camera]
        if self._skips_repeats and samples and _same_bytes(samples[-1][1].data, message.data):
            self._repeating.add(camera)
        else:
            self._repeating.discard(camera)
            self._add(camera, stamp_ns_of(message), message)

    def add_pose(self, arm: str, message: Any) -> None:
        for name, value in pose_readings(arm, message).items():
            self._add(name, stamp_ns_of(message), value)

    def add_joint_state(self, message: Any) -> None:
        """Channels are matched by name: they may come in any order, among others, over several messages."""
        if len(message.name) != len(message.position):
            if len(message.position) == 0:  # JointState allows a message of only velocities or efforts
                return
            raise InputError(
                f"A joint state has {len(message.name)} names but {len(message.position)} positions. "
                "Publish one position for each name."
            )
        stamp_ns = stamp_ns_of(message)
        for name, position in zip(message.name, message.position, strict=True):
            if name in self._channels:
                self._add(name, stamp_ns, position)

    def _add(self, name: str, stamp_ns: int, sample: Any) -> None:
        samples = self._samples[name]
        # A stamp that goes back means that the source restarted, so its "later" samples are void.
        while samples and samples[-1][0] >= stamp_ns:
            samples.pop()
        samples.append((stamp_ns, sample))
        while samples[0][0] < stamp_ns - self._history_ns:
            samples.popleft()
        self.counts[name] += 1

    def silent(self) -> list[str]:
        return [name for name, samples in self._samples.items() if not samples]

    def newest_stamps_ns(self) -> dict[str, int]:
        return {name: samples[-1][0] for name, samples in self._samples.items() if samples}

    def explain_delay(self) -> str:
        """Which stream holds the newest observation back."""
        slowest, _ = self._slowest()
        return f"{slowest} repeats one picture" if slowest in self._repeating else f"{slowest} has stopped or is late"

    def newest(self) -> Snapshot:
        """The observation at the newest frame whose time every stream has reached."""
        if silent := self.silent():
            raise NoObservation(f"nothing has arrived for {', '.join(silent)}")
        slowest, reached_ns = self._slowest()
        stamp_ns = max(self._sample_at(camera, reached_ns, slowest)[0] for camera in self._cameras)
        chosen = {}
        for name in self._samples:
            sample_ns, chosen[name] = self._sample_at(name, stamp_ns, slowest)
            if stamp_ns - sample_ns > self._max_skew_ns:
                raise NoObservation(f"{name} has no sample close to the newest of {slowest}")
        state = np.array([chosen[name] for name in self._channels], dtype=np.float64)
        return Snapshot(stamp_ns, {name: chosen[name] for name in self._cameras}, state)

    def _slowest(self) -> tuple[str, int]:
        return min(self.newest_stamps_ns().items(), key=itemgetter(1))

    def _sample_at(self, name: str, stamp_ns: int, slowest: str) -> tuple[int, Any]:
        for sample in reversed(self._samples[name]):
            if sample[0] <= stamp_ns:
                return sample
        raise NoObservation(f"{slowest} lags behind {name}")
