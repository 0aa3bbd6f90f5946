"""How the evaluation reaches a policy."""

from collections.abc import Sequence
from itertools import batched
from typing import Protocol

import numpy as np

from anchor_align_ros.inference.chunk_policy import ChunkPolicy, predict_all
from anchor_align_ros.robot.profile import Profile
from sim_bridge.simulators.episode import Query


class PolicyLink(Protocol):
    via: str

    def details(self) -> dict[str, str]:
        """Returns when the policy has loaded."""

    def answer(self, queries: Sequence[Query]) -> list[np.ndarray]:
        """A chunk for each. They come from different episodes."""


class DirectLink:
    via = "direct"

    def __init__(self, policy: ChunkPolicy, profile: Profile, batch_size: int = 1):
        self._policy, self._batch_size = policy, batch_size
        self._channels = profile.sensor_channels + policy.extra_channels

    def details(self) -> dict[str, str]:
        return self._policy.details

    def answer(self, queries: Sequence[Query]) -> list[np.ndarray]:
        inputs = [
            (query.images, np.array([query.channels[name] for name in self._channels]), query.instruction)
            for query in queries
        ]
        return [chunk for batch in batched(inputs, self._batch_size) for chunk in predict_all(self._policy, batch)]
