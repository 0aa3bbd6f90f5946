"""What a recorder does on each message and each request."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from anchor_align_ros.errors import InputError
from anchor_align_ros.instructions import clean_instruction
from anchor_align_ros.observation.streams import NS_PER_S
from anchor_align_ros.recording.bag_writer import BagWriter
from anchor_align_ros.recording.channels import command_channels, extractors_of
from anchor_align_ros.recording.takes import Takes
from anchor_align_ros.recording.topics import arms_of, bag_topic
from anchor_align_ros.robot.profile import Profile


class RecordingSession:
    """Times are in nanoseconds on the recorder's clock. Each request gives its news, or raises InputError."""

    def __init__(self, profile: Profile, takes: Takes, instruction: str | None, no_grasp: bool):
        self.instruction = instruction
        self.bag: BagWriter | None = None
        self._profile, self._takes, self._extractors = profile, takes, extractors_of(profile)
        self._max_age_ns = profile.limits.max_age_s * NS_PER_S
        optional = [arm.gripper.joint for arm in arms_of(profile) if no_grasp]
        self._needed = {
            camera.name: f"the camera {camera.name!r} on {bag_topic(camera.topic)}" for camera in profile.cameras
        }
        self._needed |= {name: name for name in profile.sensor_channels if name not in optional}
        self._heard_ns: dict[str, float] = {}
        self._published_ns: dict[str, float] = {}  # the same, without what the recorder polls
        self._started_ns, self._kept = 0, 0
        self._lapsed: set[str] = set()

    def add_frame(self, camera: str, topic: str, type_name: str, data: bytes, now_ns: int) -> None:
        self._hear([camera], now_ns)
        if self.bag:
            self.bag.write_serialized(topic, type_name, now_ns, data)

    def add_motion(self, topic: str, type_name: str, data: bytes, message: Any, now_ns: int) -> None:
        for extract in self._extractors[bag_topic(topic)]:
            with suppress(
                AttributeError, IndexError, TypeError, ValueError
            ):  # what it should give then counts as silent
                names = [name for name, value in extract(message).items() if math.isfinite(value)]
                self._hear(names, now_ns)
                self._published_ns |= dict.fromkeys(names, now_ns)
        if self.bag:
            self.bag.write_serialized(topic, type_name, now_ns, data)

    def is_published(self, channel: str, now_ns: int) -> bool:
        return now_ns - self._published_ns.get(channel, -math.inf) <= self._max_age_ns

    def add_polled(self, readings: Mapping[str, float], now_ns: int) -> None:
        """They go into the bag and not onto the topic, where they might confuse the user's teleoperation."""
        self._hear(readings, now_ns)
        if self.bag:
            self.bag.write_joints(self._profile.state.topic, now_ns, readings)

    def silent(self, now_ns: int) -> list[str]:
        return [
            words
            for name, words in self._needed.items()
            if now_ns - self._heard_ns.get(name, -math.inf) > self._max_age_ns
        ]

    def new_lapses(self, now_ns: int) -> list[str]:
        """What has just gone silent during an episode."""
        lapses = [words for words in self.silent(now_ns) if words not in self._lapsed] if self.bag else []
        self._lapsed.update(lapses)
        return lapses

    def instruct(self, instruction: str) -> str:
        self.instruction = clean_instruction(instruction)
        return f"The {'next episode' if self.bag else 'instruction'} is now: {self.instruction}"

    def start(self, now_ns: int) -> str:
        if self.bag:
            raise InputError("An episode is being recorded. Keep or discard it first.")
        if self.instruction is None:
            raise InputError("There is no instruction yet. Press i and type one, or publish it on `instruction`.")
        if silent := self.silent(now_ns):
            raise InputError(f"Nothing is arriving for {', '.join(silent)}.")
        self.bag = self._takes.begin(self._takes.next_name(), self.instruction, now_ns)
        self._started_ns, self._lapsed = now_ns, set()
        return f"Recording {self.bag.folder.name}: {self.instruction}"

    def keep(self, now_ns: int) -> str:
        path = self._takes.keep(self._current())
        self.bag, self._kept = None, self._kept + 1
        heard = [name for name, heard_ns in self._heard_ns.items() if heard_ns >= self._started_ns]
        return (
            f"Kept {path}: {(now_ns - self._started_ns) / NS_PER_S:.1f} s, "
            f"{'with' if command_channels(self._profile, heard) else 'without'} commands"
            f"{', with gaps' if self._lapsed else ''}. That makes {self._kept}."
        )

    def discard(self, _now_ns: int) -> str:
        self._takes.discard(self._current())
        self.bag = None
        return f"Discarded. Until the next discard, it is in {self._takes.last_discarded}."

    def close(self) -> str | None:
        if self.bag is None:
            return None
        self._takes.abandon(self.bag)
        return f"The last episode was neither kept nor discarded. To keep it, move {self.bag.folder} up one folder."

    def _current(self) -> BagWriter:
        if self.bag is None:
            raise InputError("No episode is being recorded.")
        return self.bag

    def _hear(self, names: Iterable[str], now_ns: int) -> None:
        self._heard_ns |= dict.fromkeys(names, now_ns)
