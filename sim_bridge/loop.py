"""The one evaluation loop, whichever way the policy is reached."""

import hashlib
from collections.abc import Callable, Mapping
from itertools import product
from typing import Protocol

import numpy as np

from anchor_align_ros.errors import InputError
from anchor_align_ros.inference.chunk_policy import ChunkPolicy
from anchor_align_ros.robot.profile import Profile
from sim_bridge.benchmark import Episode
from sim_bridge.options import Plan
from sim_bridge.progress import EvalProgress
from sim_bridge.results import ResultsFolder, Rollout


class PolicyLink(Protocol):
    details: dict[str, str]  # complete once an episode has begun

    def begin_episode(self, instruction: str) -> None:
        """Returns when the policy has taken the instruction."""

    def query(self, images: Mapping[str, np.ndarray], channels: Mapping[str, float], step: int) -> np.ndarray:
        """The chunk for the observation that was made after `step` steps of this episode."""


class DirectLink:
    def __init__(self, policy: ChunkPolicy, profile: Profile):
        self.details = policy.details
        self._policy = policy
        self._channels = profile.sensor_channels + policy.extra_channels
        self._instruction = ""

    def begin_episode(self, instruction: str) -> None:
        self._instruction = instruction

    def query(self, images: Mapping[str, np.ndarray], channels: Mapping[str, float], step: int) -> np.ndarray:
        return self._policy.predict(images, np.array([channels[name] for name in self._channels]), self._instruction)


def evaluate(plan: Plan, link: PolicyLink, via: str) -> None:
    """Saves each episode as it ends. An error stops the run, and is never counted as a failed task."""
    with ResultsFolder(plan, via) as results, EvalProgress(plan) as progress:
        for task, index in product(plan.tasks, range(plan.episodes_per_task)):
            progress.begin_episode(task, index)
            with plan.benchmark.start(task, index, plan.options.seed) as episode:
                rollout = run_episode(episode, link, plan.profile, plan.max_steps, progress.show_step)
            results.add(task, index, rollout, link.details)
            progress.end_episode(rollout.success, rollout.steps, rollout.fault)
    print(results.headline(), flush=True)


def run_episode(
    episode: Episode, link: PolicyLink, profile: Profile, max_steps: int, show_step: Callable[[int], None]
) -> Rollout:
    """Renders only what the next query shows."""
    trajectory = hashlib.sha256()

    def record(action: np.ndarray) -> None:
        channels = episode.channels()
        state = [channels[name] for name in profile.sensor_channels]
        trajectory.update(np.concatenate([action, state]).astype("<f8").tobytes())

    link.begin_episode(episode.instruction)
    record(np.empty(0))
    frames, steps, success = {}, 0, False
    while steps < max_steps and not (success or episode.fault):
        frames[steps] = episode.images()
        chunk = link.query(frames[steps], episode.channels(), steps)
        if not np.isfinite(chunk).all():
            raise InputError("The policy sent NaN or infinite actions. Check its checkpoint.")
        actions = episode.schedule(chunk, link.details)
        next_query = steps + len(actions)
        for action in actions[: max_steps - steps]:
            steps += 1
            success = episode.step(action, render=steps == next_query and steps < max_steps)
            record(action)
            if success or episode.fault:
                break
        show_step(steps)
    digest = trajectory.hexdigest()
    return Rollout(episode.instruction, episode.environment_seed, success, steps, digest, frames, episode.fault)
