"""What a simulator's adapter gives, and the one loop that plays an episode of any."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import numpy as np


class Unavailable(Exception):
    """A simulator or an asset is not installed, so trying again is no use. The message says how to install it."""

    category: str | None = None


@contextmanager
def installed_by(step: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise Unavailable(f"{str(error).splitlines()[0].rstrip('.')}. {step}") from error


class Episode(ABC):
    instruction: str
    category: str | None = None

    @property
    def fault(self) -> str | None:
        """Why a safety layer has stopped the arm, which ends the episode unsolved."""
        return None

    @abstractmethod
    def images(self) -> Mapping[str, np.ndarray]:
        """Upright RGB uint8 by camera name. Valid at the start, and after a step that rendered."""

    @abstractmethod
    def channels(self) -> Mapping[str, float]:
        """The profile's sensor channels, and any true positions that a scripted expert reads."""

    def schedule(self, chunk: np.ndarray, policy: Mapping[str, str]) -> np.ndarray:
        """Takes the policy's newest answer and its details, and gives the actions to step before the next query."""
        return chunk

    @abstractmethod
    def step(self, action: np.ndarray, render: bool) -> bool:
        """Takes one action in the profile's units, and says whether the instruction is now carried out."""

    def next_instruction(self) -> bool:
        """Moves on along a chain of tasks, if there is one more."""
        return False


class Simulator(ABC):
    @abstractmethod
    def versions(self) -> dict[str, str]:
        """The software that its scores depend on."""

    @abstractmethod
    def start(self, task: int, episode: int, environment_seed: int) -> AbstractContextManager[Episode]:
        """What follows must not depend on any episode that came before."""


class Query(NamedTuple):
    images: Mapping[str, np.ndarray]
    channels: Mapping[str, float]
    instruction: str
    step: int


def run_episode(
    episode: Episode,
    ask: Callable[[Query], np.ndarray],
    policy: Mapping[str, str],
    hashed_channels: Sequence[str],
    max_steps: int,
) -> dict[str, Any]:
    """Renders only what the next query shows. Each instruction of a chain has `max_steps` of its own."""
    trajectory = hashlib.sha256()

    def record(action: np.ndarray) -> None:
        channels = episode.channels()
        state = [channels[name] for name in hashed_channels]
        trajectory.update(np.concatenate([action, state]).astype("<f8").tobytes())

    record(np.empty(0))
    instructions, steps, limit, success = [episode.instruction], 0, max_steps, False
    while steps < limit and not (success or episode.fault):
        actions = episode.schedule(ask(Query(episode.images(), episode.channels(), instructions[-1], steps)), policy)
        next_query = steps + len(actions)
        for action in actions[: limit - steps]:
            steps += 1
            success = episode.step(action, render=steps == next_query and steps < limit)
            record(action)
            if success or episode.fault:
                break
        if success and episode.next_instruction():
            instructions.append(episode.instruction)
            limit, success = steps + max_steps, False
    return {
        "instruction": "; ".join(instructions),
        "category": episode.category,
        "success": success,
        "solved_instructions": len(instructions) - (not success),
        "steps": steps,
        "trajectory_sha256": trajectory.hexdigest(),
        "fault": episode.fault,
    }
