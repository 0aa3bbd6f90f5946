"""Demonstrations and recorded rollouts, in the one form that a diagnosis reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from anchor_align_ros.inference.queries import Query
from anchor_align_ros.observation.pixels import decode_stored
from anchor_align_ros.recording.rollouts import ROLLOUTS_FOLDER, Rollout
from anchor_align_ros.robot.action_space import ActionSpace
from anchor_align_ros.robot.profile import Profile, RobotProfile
from training.episodes import Episode
from training.files import natural_order
from training.trainer.corpus import read_corpus


@dataclass(frozen=True)
class Trajectory:
    actions: np.ndarray  # (steps, action size), in the dataset's units
    seen_steps: Sequence[int]  # those with an observation
    query_at: Callable[[int], Query]
    instruction: str  # its first
    ends_done: bool  # whether its last observation shows the task at its end
    success: bool | None = None  # a demonstration is not judged


def read_trajectories(path: Path) -> tuple[Profile, list[Trajectory], str]:
    """Also says what they are: "rollouts", "held-out demonstrations" or "demonstrations"."""
    if files := sorted((path / ROLLOUTS_FOLDER).glob("*.json"), key=natural_order):
        return Rollout.read(files[0]).profile, list(map(_of_rollout, files)), "rollouts"
    corpus = read_corpus([str(path)], chunk_steps=1)
    is_held_out = len(corpus.held_out) > 1
    episodes = corpus.held_out if is_held_out else corpus.episodes
    trajectories = [_of_episode(episode, corpus.profile) for episode in episodes]
    return corpus.profile, trajectories, "held-out demonstrations" if is_held_out else "demonstrations"


def _of_episode(episode: Episode, profile: Profile) -> Trajectory:
    query_at = partial(episode.query, profile.camera_names)
    return Trajectory(episode.actions, range(len(episode)), query_at, episode.instruction, episode.is_complete)


def _of_rollout(path: Path) -> Trajectory:
    """Its actions are the rows of each chunk that were played before the next came. Its images stay on the disk."""
    rollout = Rollout.read(path)
    profile, turns = rollout.profile, rollout.turns
    steps, states = [turn.step for turn in turns], np.array([turn.readings for turn in turns])
    counts = np.diff([*steps, rollout.steps])
    played = (np.take(turn.chunk, range(count), axis=0, mode="clip") for turn, count in zip(turns, counts, strict=True))
    actions = np.concatenate(list(played))
    if isinstance(profile, RobotProfile):
        measured = (arms := ActionSpace(profile)).measure(states)
        states, actions = arms.state_vector(measured), arms.actions(arms.path_of(actions), measured[0])

    def query_at(step: int) -> Query:
        turn = Rollout.read(path).turns[index := steps.index(step)]
        return {camera: decode_stored(jpeg) for camera, jpeg in turn.jpegs.items()}, states[index], turn.instruction

    return Trajectory(actions, steps, query_at, turns[0].instruction, rollout.success, rollout.success)
