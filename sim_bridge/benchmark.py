"""What the evaluation loop asks of a benchmark."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np

from anchor_align_ros.plugins import load_plugin


class Episode(Protocol):
    instruction: str
    environment_seed: int

    @property
    def fault(self) -> str | None:
        """Why a safety layer has stopped the arm, which ends the episode unsolved."""

    def images(self) -> Mapping[str, np.ndarray]:
        """Upright RGB uint8 by camera name. Valid at the start, and after a step that rendered."""

    def channels(self) -> Mapping[str, float]:
        """The profile's sensor channels, and any true positions that a scripted expert reads."""

    def schedule(self, chunk: np.ndarray, policy: Mapping[str, str]) -> np.ndarray:
        """Takes the policy's newest answer and its details, and gives the actions to step before the next query."""

    def step(self, action: np.ndarray, render: bool) -> bool:
        """Takes one action in the profile's units, and says whether the task is now solved."""


class Benchmark(Protocol):
    """Creating one is cheap: the simulator is imported only by `start`."""

    profile_name: str
    task_count: int
    default_episodes: int
    episodes_per_task: int  # the most
    max_steps: int

    def start(self, task: int, episode: int, seed: int) -> AbstractContextManager[Episode]: ...

    def versions(self) -> dict[str, str]:
        """The software that its scores depend on."""


def open_benchmark(name: str, profile: str | None, latency_ms: float | None) -> Benchmark:
    return load_plugin("benchmark", name)(name, profile, latency_ms)


def environment_seed(seed: int, task: int, episode: int) -> int:
    return 100_000 * seed + 1000 * task + episode
