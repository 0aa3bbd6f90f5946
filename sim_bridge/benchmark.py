"""What the evaluation loop asks of a benchmark."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np

from anchor_align_ros.plugins import load_plugin


class Episode(Protocol):
    instruction: str
    environment_seed: int

    def images(self) -> Mapping[str, np.ndarray]:
        """Upright RGB uint8 by camera name. Valid at the start, and after a step that rendered."""

    def channels(self) -> Mapping[str, float]:
        """The profile's state channels, and any true positions that a scripted expert reads."""

    def step(self, action: np.ndarray, render: bool) -> bool:
        """Takes one action in the profile's units, and says whether the task is now solved."""


class Benchmark(Protocol):
    """Creating one is cheap: the simulator is imported only by `start`."""

    profile_name: str
    task_count: int
    episodes_per_task: int
    max_steps: int

    def start(self, task: int, episode: int, seed: int) -> AbstractContextManager[Episode]: ...

    def versions(self) -> dict[str, str]:
        """The software that its scores depend on."""


def open_benchmark(name: str) -> Benchmark:
    return load_plugin("benchmark", name)(name)
