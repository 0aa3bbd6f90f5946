"""One pass over a bag, which keeps each stream's times and numbers, and only the places of its frames."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from rosbags.serde import SerdeError

from anchor_align_ros.errors import InputError
from anchor_align_ros.names import COMMAND_PREFIX
from anchor_align_ros.observation.streams import stamp_ns_of
from anchor_align_ros.recording.channels import extractors_of
from anchor_align_ros.recording.topics import bag_topic
from anchor_align_ros.robot.profile import Profile
from training.bags.message_types import IMAGE_TYPES, JOINT_STATE_TYPE
from training.bags.reader import STAMP_END, BagReader, Record, header_stamp_ns
from training.conversion.options import EpisodeOptions

_PROBE_BYTES = 2048
_ENOUGH_RAW_FRAMES = 0.9  # of the compressed topic's, where a bag has both


@dataclass(frozen=True)
class Track:
    order: np.ndarray  # each sample's place among all the bag's messages
    received_ns: np.ndarray
    stamps_ns: np.ndarray  # 0 where a message has none
    values: np.ndarray  # numbers; or objects, which for frames are records
    is_repeat: np.ndarray  # the last sample again, from a source that is stuck

    def __len__(self) -> int:
        return len(self.order)

    def __getitem__(self, samples: Any) -> "Track":
        return Track(*(getattr(self, column.name)[samples] for column in fields(self)))


@dataclass
class _Samples:
    values: Any = field(default_factory=list)
    columns: tuple[array, array, array] = field(default_factory=lambda: (array("q"), array("q"), array("q")))
    repeats: list[int] = field(default_factory=list)

    def add(self, order: int, record: Record, stamp_ns: int, value: Any, is_repeat: bool = False) -> None:
        if is_repeat:
            self.repeats.append(len(self.values))
        orders, received_ns, stamps_ns = self.columns
        orders.append(order)
        received_ns.append(record.entry.received_ns)
        stamps_ns.append(stamp_ns)
        self.values.append(value)

    def track(self) -> Track:
        order, received_ns, stamps_ns = (np.frombuffer(column, np.int64) for column in self.columns)
        values = np.frombuffer(self.values) if isinstance(self.values, array) else np.fromiter(self.values, object)
        is_repeat = np.zeros(len(values), bool)
        is_repeat[self.repeats] = True
        return Track(order, received_ns, stamps_ns, values, is_repeat)


@dataclass(frozen=True)
class BagTracks:
    cameras: Mapping[str, Track]
    channels: Mapping[str, Track]
    instructions: Track
    markers: Track
    notes: list[str]
    other_joint_topics: tuple[str, ...] = ()


class _Scan:
    def __init__(self, reader: BagReader, profile: Profile, options: EpisodeOptions):
        self._reader, self._profile, self._options = reader, profile, options
        self._extractors = extractors_of(profile)
        topics = [bag_topic(camera.topic) for camera in profile.cameras]
        self._frames = {topic + suffix: _Samples() for topic in topics for suffix in ("", "/compressed")}
        self._texts = {
            bag_topic(topic): _Samples() for topic in (options.instruction_topic, options.marker_topic) if topic
        }
        self._channels: dict[str, _Samples] = defaultdict(lambda: _Samples(array("d")))
        self._needed = {*profile.sensor_channels, *(gripper.joint for gripper in profile.recording.grippers)}
        self._last_heads: dict[str, bytes] = {}
        self._skipped: Counter[str] = Counter()

    def run(self) -> BagTracks:
        for order, record in enumerate(self._reader.records()):
            name = record.topic.name
            try:
                if name in self._frames and record.topic.type in IMAGE_TYPES:
                    self._add_frame(order, record)
                elif name in self._extractors:
                    self._add_numbers(order, record)
                elif name in self._texts:
                    message = self._reader.decode(record)
                    self._texts[name].add(order, record, self._stamp_ns(message), getattr(message, "data", None))
            except SerdeError:
                self._skipped[f"damaged messages on {name}"] += 1
        if not (self._channels or any(frames.values for frames in self._frames.values())):
            names = ", ".join(sorted(self._reader.topics)) or "none"
            raise InputError(
                f"It has no message on the topics of the profile {self._profile.name!r}. Its topics: {names}."
            )
        marker_topic = self._options.marker_topic
        markers = self._texts[bag_topic(marker_topic)].track() if marker_topic else _Samples().track()
        if marker_topic and not markers:
            raise InputError(
                f"It has no marker on {bag_topic(marker_topic)}. Its topics: {', '.join(sorted(self._reader.topics))}."
            )
        return BagTracks(
            {camera.name: self._camera(camera.name, bag_topic(camera.topic)) for camera in self._profile.cameras},
            {name: samples.track() for name, samples in self._channels.items()},
            self._texts.get(bag_topic(self._options.instruction_topic), _Samples()).track(),
            markers,
            [f"Left out {count} {what}." for what, count in self._skipped.items()],
            tuple(
                name
                for name, topic in self._reader.topics.items()
                if topic.type == JOINT_STATE_TYPE and name not in self._extractors
            ),
        )

    def _stamp_ns(self, message: Any) -> int:
        return stamp_ns_of(message) if hasattr(message, "header") and not self._options.receive_time else 0

    def _add_numbers(self, order: int, record: Record) -> None:
        message, topic = self._reader.decode(record), record.topic
        for extract in self._extractors[topic.name]:
            try:
                readings = extract(message)
            except InputError:
                self._skipped[f"messages on {topic.name} that have not one position for each name"] += 1
                continue
            except (AttributeError, IndexError, TypeError, ValueError) as error:
                raise InputError(
                    f"{topic.name} is of the type {topic.type}, which cannot be read as the profile says ({error}). "
                    "Name its numbers under recording.fields (docs/conversion.md)."
                ) from None
            stamp_ns = self._stamp_ns(message)
            for name, value in readings.items():
                if name in self._channels and name not in self._needed and not name.startswith(COMMAND_PREFIX):
                    continue  # one sample is enough to name it in an error
                if math.isfinite(value):
                    self._channels[name].add(order, record, stamp_ns, value)
                elif name in self._profile.sensor_channels:
                    self._skipped[f"readings of {name} that are NaN or infinite"] += 1

    def _add_frame(self, order: int, record: Record) -> None:
        """Like the live node, it takes a frame with the last one's bytes for a stuck driver's."""
        reader, topic = self._reader, record.topic
        frames, head = self._frames[topic.name], reader.read(record, 0, _PROBE_BYTES)
        if len(head) < STAMP_END:
            raise SerdeError
        is_repeat = head[STAMP_END:] == self._last_heads.get(topic.name) and all(
            reader.read(record, *part) == reader.read(frames.values[-1], *part)
            for part in ((record.entry.size // 2, _PROBE_BYTES), (STAMP_END,))
        )
        self._last_heads[topic.name] = head[STAMP_END:]
        frames.add(order, record, 0 if self._options.receive_time else header_stamp_ns(topic, head), record, is_repeat)

    def _camera(self, name: str, topic: str) -> Track:
        raw, compressed = self._frames[topic], self._frames[f"{topic}/compressed"]
        frames = raw if len(raw.values) >= _ENOUGH_RAW_FRAMES * len(compressed.values) else compressed
        if not frames.values:
            others = [
                each.name for each in self._reader.topics.values() if each.type in IMAGE_TYPES and each.name != topic
            ]
            raise InputError(
                f"It has no image for the camera {name!r} on {topic}. Its other image topics: "
                f"{', '.join(sorted(others)) or 'none'}."
            )
        return frames.track()


def read_tracks(reader: BagReader, profile: Profile, options: EpisodeOptions) -> BagTracks:
    return _Scan(reader, profile, options).run()
