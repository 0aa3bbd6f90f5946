"""A bag's topics, with their counts, rates and gaps."""

from array import array
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.serde import SerdeError

from anchor_align_ros.errors import InputError
from anchor_align_ros.observation.streams import NS_PER_S, joint_readings
from training.bags.message_types import IMAGE_TYPES, JOINT_STATE_TYPE
from training.bags.reader import STAMP_END, Bag, BagReader, Record, header_stamp_ns

_GAP_INTERVALS, _SHORTEST_GAP_S = 3.5, 0.1
_STEADY_SHARE = 0.6  # of a stream's intervals lie near the usual one; other topics are events, which have no gaps
_MAX_GAPS_LISTED = 20


@dataclass
class _Tally:
    received_ns: array = field(default_factory=lambda: array("q"))
    stamps_ns: array = field(default_factory=lambda: array("q"))
    details: dict[str, Any] = field(default_factory=dict)


def describe_bag(bag: Bag, name: str, msg_folder: Path | None) -> dict[str, Any]:
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    with BagReader(bag, msg_folder) as reader:
        for record in reader.records():
            _count(reader, record, tallies[record.topic.name])
        topics, damage = reader.topics, reader.damage
    times_ns = [extreme(tally.received_ns) for tally in tallies.values() for extreme in (min, max)] or [0]
    return {
        "name": name,
        "files": [file.name for file in bag.files],
        "duration_s": (max(times_ns) - min(times_ns)) / NS_PER_S,
        "message_count": sum(len(tally.received_ns) for tally in tallies.values()),
        "topics": [
            {"name": each, "type": topics[each].type, **_timing(tallies[each]), **tallies[each].details}
            for each in sorted(topics)
        ],
        "warnings": damage,
    }


def _count(reader: BagReader, record: Record, tally: _Tally) -> None:
    topic, details = record.topic, tally.details
    tally.received_ns.append(record.entry.received_ns)
    if reader.types.has_header(topic):
        tally.stamps_ns.append(header_stamp_ns(topic, reader.read(record, 0, STAMP_END)))
    with suppress(InputError, SerdeError):
        if topic.type in IMAGE_TYPES and not details:
            image = reader.decode(record)
            details["format"] = (
                image.format if hasattr(image, "format") else f"{image.width}x{image.height} {image.encoding}"
            )
        elif topic.type == JOINT_STATE_TYPE:
            message, joints = reader.decode(record), details.setdefault("joints", {})
            for joint, value in joint_readings(message.name, message.position.tolist()).items():
                if abs(value) < np.inf:
                    seen = joints.setdefault(joint, {"first": value, "min": value, "max": value})
                    seen["min"], seen["max"] = min(seen["min"], value), max(seen["max"], value)


def _timing(tally: _Tally) -> dict[str, Any]:
    """By header stamps where every message has one, as conversion goes by them."""
    is_stamped = len(tally.stamps_ns) > 0 and all(tally.stamps_ns[1:])
    times_ns = np.unique(tally.stamps_ns if is_stamped else tally.received_ns)
    intervals_s = np.diff(times_ns) / NS_PER_S
    timing: dict[str, Any] = {"count": len(tally.received_ns), "rate_hz": None, "gap_count": 0, "gaps": []}
    if len(intervals_s) == 0:
        return timing
    usual_s = np.median(intervals_s)
    is_steady = is_stamped or np.mean(np.abs(intervals_s / usual_s - 1) < 0.5) >= _STEADY_SHARE
    gaps = np.flatnonzero(is_steady & (intervals_s > max(_GAP_INTERVALS * usual_s, _SHORTEST_GAP_S)))
    longest = sorted(gaps[np.argsort(-intervals_s[gaps])[:_MAX_GAPS_LISTED]])
    return timing | {
        "rate_hz": float(1 / np.delete(intervals_s, gaps).mean()),
        "gap_count": len(gaps),
        "gaps": [{"at_s": (times_ns[gap] - times_ns[0]) / NS_PER_S, "length_s": intervals_s[gap]} for gap in longest],
    }
