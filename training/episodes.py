"""What every reader gives, and what conversion writes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from anchor_align_ros.robot.profile import Profile

HELD_OUT_SPLITS = ("val", "validation", "test")
# The names that other datasets give our cameras. The first of each is ours, and the LIBERO datasets'.
_IMAGE_KEYS = {
    "primary": ("image", "cam_high", "rgb_static"),
    "wrist": ("wrist_image", "cam_wrist", "rgb_gripper", "image2"),
    "left_wrist": ("left_wrist_image", "cam_left_wrist"),
    "right_wrist": ("right_wrist_image", "cam_right_wrist"),
}


def image_key(camera: str) -> str:
    return "image" if camera == "primary" else f"{camera}_image"


def camera_name(key: str) -> str:
    return next((camera for camera, keys in _IMAGE_KEYS.items() if key in keys), key.removesuffix("_image"))


@dataclass(frozen=True)
class Frames:
    """One camera's frames, each read only when it is asked for. `fetch` is for one thread, and `decode` for any."""

    places: Sequence[Any]
    fetch: Callable[[Any], Any]
    decode: Callable[[Any], np.ndarray] = np.ascontiguousarray

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, step: int) -> np.ndarray:
        """Upright RGB uint8."""
        return self.decode(self.fetch(self.places[step]))


@dataclass(frozen=True)
class Episode:
    """Each step's action leads from its observation to the next. A gripper's runs from 0 closed to 1 open."""

    instruction: str
    states: np.ndarray  # (steps, state size)
    actions: np.ndarray  # (steps, action size)
    images: Mapping[str, Frames]  # by camera name
    source: str  # the bag or file that it came from
    index_in_source: int = 0
    stamps_ns: np.ndarray | None = None
    is_complete: bool = True  # whether it runs to the end of its demonstration
    split: str | None = None
    demo: str | None = None  # shared by episodes that were cut from one demonstration

    def __len__(self) -> int:
        return len(self.actions)

    def query(self, cameras: Sequence[str], step: int) -> tuple[dict[str, np.ndarray], np.ndarray, str]:
        """The arguments of a policy's `predict`."""
        return {camera: self.images[camera][step] for camera in cameras}, self.states[step], self.instruction

    def at_steps(self, steps: np.ndarray) -> "Episode":
        images = {
            camera: replace(frames, places=[frames.places[step] for step in steps])
            for camera, frames in self.images.items()
        }
        stamps_ns = None if self.stamps_ns is None else self.stamps_ns[steps]
        return replace(self, states=self.states[steps], actions=self.actions[steps], images=images, stamps_ns=stamps_ns)


class EpisodeSource(Protocol):
    """A dataset with random access. It holds no open file, so it may cross into other processes."""

    name: str
    profile: Profile | None  # if the dataset or its format says what its numbers mean

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Episode: ...

    def __iter__(self) -> Iterator[Episode]:
        return (self[index] for index in range(len(self)))
