"""Compares the direction that a policy says with the one that it commands. It informs, and is no safety layer."""

from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from anchor_align_ros.inference.queries import Answer
from anchor_align_ros.robot.directions import DIRECTION_WORDS, NO_DIRECTION, chunk_direction
from anchor_align_ros.robot.profile import Profile

if TYPE_CHECKING:
    from anchor_align_ros.inference.policy import Policy
    from anchor_align_ros.inference.serving.client import RemotePolicy

RECENT_CHUNKS = 25


class DirectionMonitor:
    def __init__(self, profile: Profile):
        self.unread: Answer | None = None
        self._profile = profile
        self._agreements: deque[bool] = deque(maxlen=RECENT_CHUNKS)

    def watching(self, policy: "Policy | RemotePolicy") -> "Monitored":
        return Monitored(policy, self)

    def read(self) -> dict[str, str] | None:
        """The facts of the newest answer, once. A chunk that stands still neither agrees nor disagrees."""
        answer, self.unread = self.unread, None
        if answer is None or answer.direction_probabilities is None:
            return None
        said, commanded = answer.direction_probabilities.argmax(), chunk_direction(self._profile, answer.actions)
        if commanded != NO_DIRECTION:
            self._agreements.append(bool(said == commanded))
        return {
            "says": DIRECTION_WORDS[said],
            "confidence": f"{answer.direction_probabilities[said]:.2f}",
            "commands": "none" if commanded == NO_DIRECTION else DIRECTION_WORDS[commanded],
            "agreement": f"{np.mean(self._agreements):.2f}" if self._agreements else "",
            "chunks_counted": str(len(self._agreements)),
        }


class Monitored:
    """A policy that leaves each answer with a monitor, which reads it once the chunk is on its way."""

    def __init__(self, policy: "Policy | RemotePolicy", monitor: DirectionMonitor):
        self._policy, self._monitor = policy, monitor
        self.details, self.extra_channels = policy.details, policy.extra_channels

    def check_instruction(self, instruction: str) -> None:
        self._policy.check_instruction(instruction)

    def predict(self, images: Mapping[str, np.ndarray], state: np.ndarray, instruction: str) -> np.ndarray:
        self._monitor.unread = answer = self._policy.answer(images, state, instruction)
        return answer.actions


def describe_reading(facts: Mapping[str, str]) -> str:
    agreement = f"; {float(facts['agreement']):.0%} of {facts['chunks_counted']} agree" if facts["agreement"] else ""
    return f"says {facts['says']}, commands {facts['commands']}{agreement}"
