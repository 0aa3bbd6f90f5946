"""Puts a policy between a robot's raw readings and a chunk of absolute targets."""

import time
from collections.abc import Mapping, Sequence

import numpy as np

from anchor_align_ros.errors import InputError
from anchor_align_ros.inference.chunk_policy import ChunkPolicy, Query, predict_all
from anchor_align_ros.names import COMMAND_PREFIX
from anchor_align_ros.observation.scene import Scene
from anchor_align_ros.robot.action_space import ActionSpace, ArmState
from anchor_align_ros.robot.profile import RobotProfile


def command_readings(arms: ActionSpace, commanded: ArmState) -> dict[str, float]:
    """The arm node's command, as it publishes it."""
    names = [COMMAND_PREFIX + name for name in arms.profile.action.channels]
    return dict(zip(names, arms.targets_of(commanded), strict=True))


class RobotPolicy:
    """Deltas that were learnt from commands accumulate from the commanded pose, and others from the measured one."""

    def __init__(self, policy: ChunkPolicy, profile: RobotProfile, action_source: str, scene: Scene | None = None):
        self.scene = scene  # what its training began with
        self._policy, self._arms = policy, ActionSpace(profile)
        self._sizes = np.cumsum([len(profile.sensor_channels), len(policy.extra_channels)])
        self.model_s = 0.0  # the wrapped policy's share of the last query
        self.details, self.extra_channels = policy.details | {"action_source": action_source}, policy.extra_channels
        if action_source == "commanded" and profile.action.space == "end_effector_delta":
            self.extra_channels += tuple(COMMAND_PREFIX + name for name in profile.action.channels)

    def check_instruction(self, instruction: str) -> None:
        self._policy.check_instruction(instruction)

    def predict(self, images: Mapping[str, np.ndarray], state: np.ndarray, instruction: str) -> np.ndarray:
        return self.predict_batch([(images, state, instruction)])[0]

    def predict_batch(self, queries: Sequence[Query]) -> list[np.ndarray]:
        inputs, origins = [], []
        for images, state, instruction in queries:
            readings, extras, command = np.split(state, self._sizes)
            if not np.isfinite(command).all():
                raise InputError("The arm node's command is NaN or infinite. Check its publisher.")
            measured = self._arms.measure(readings)
            inputs.append((images, np.append(self._arms.state_vector(measured), extras), instruction))
            origins.append(self._arms.path_of(command) if len(command) else measured)
        started_s = time.monotonic()
        chunks = predict_all(self._policy, inputs)
        self.model_s = time.monotonic() - started_s
        return [self._arms.targets(chunk, origin) for chunk, origin in zip(chunks, origins, strict=True)]
