"""A sample is a frame and the chunk of actions that follows it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from anchor_align_ros.errors import InputError
from anchor_align_ros.inference.frames import resampler
from anchor_align_ros.inference.inputs import InputEncoder
from anchor_align_ros.inference.queries import FrameStorage
from anchor_align_ros.model.checkpoint import Checkpoint
from anchor_align_ros.robot.directions import NO_DIRECTION, direction_labels
from training.episodes import Episode
from training.files import printable
from training.trainer.augmentation import Augmentation
from training.trainer.losses import NO_TOKEN, Totals


class Batch(NamedTuple):
    frames: Tensor  # (batch, cameras, size, size, RGB) uint8
    prompt_ids: Tensor  # (batch, longest prompt)
    prompt_lengths: Tensor
    state: Tensor  # normalised
    actions: Tensor  # (batch, chunk steps, action size), normalised
    directions: Tensor  # indices into the direction words, or NO_DIRECTION
    telling_ids: Tensor  # the prompt, with NO_TOKEN for each token that all prompts have
    goals: Tensor  # the normalised state in which a gripper next opens or closes, or else the episode's last
    noise: Tensor  # (batch, as many standard normal numbers as the head's loss takes)

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


class Samples:
    """Numbered episode by episode. Only their images stay on the disk."""

    def __init__(self, episodes: Sequence[Episode], checkpoint: Checkpoint):
        assert checkpoint.profile is not None
        config, statistics = checkpoint.model.config, checkpoint.statistics
        self._episodes, self._cameras = episodes, checkpoint.cameras
        self._image_px, self._chunk_steps, self._statistics = config.image_px, config.chunk_steps, statistics
        self._noise_size = checkpoint.model.head.noise_size
        counts = [len(episode) - config.chunk_steps + 1 for episode in episodes]
        self.episode_of = np.repeat(np.arange(len(episodes)), counts)
        self.step_of = np.concatenate([np.arange(count) for count in counts])

        encoder = InputEncoder(self._cameras, FrameStorage(config.image_px), checkpoint.tokenizer, statistics.proprio)
        prompts = [encoder.prompt_ids(episode.instruction) for episode in episodes]
        longest = max(map(len, prompts))  # one shape for all batches, so that nothing compiles twice
        self._prompt_ids = np.array([ids + [0] * (longest - len(ids)) for ids in prompts])
        shared = [*set.intersection(*map(set, prompts)), 0]
        self._telling_ids = np.where(np.isin(self._prompt_ids, shared), NO_TOKEN, self._prompt_ids)
        self._prompt_lengths = np.repeat(list(map(len, prompts)), counts)

        grippers = list(checkpoint.profile.gripper_indices)
        goals = [episode.states[_goal_steps(episode.actions[:, grippers])] for episode in episodes]
        self._goals = np.concatenate([each[:count] for each, count in zip(goals, counts, strict=True)])

        self.directions = np.full(len(self), NO_DIRECTION)
        for episode, first in zip(episodes, np.cumsum([0, *counts]), strict=False):
            if (labels := direction_labels(checkpoint.profile, episode.actions, config.chunk_steps)) is not None:
                self.directions[first : first + len(labels)] = labels

    def __len__(self) -> int:
        return len(self.episode_of)

    def totals(self, indices: np.ndarray) -> Totals:
        labels = np.count_nonzero(self.directions[indices] != NO_DIRECTION)
        return Totals(len(indices), int(self._prompt_lengths[indices].sum()), max(int(labels), 1))

    def batch(self, indices: np.ndarray, randoms: Sequence[np.random.Generator] = (), augment: bool = False) -> Batch:
        """Each of `randoms` draws one sample's augmentation and noise. Without them, a sample is always the same."""
        randoms = randoms or list(map(np.random.default_rng, indices))
        places = [(self._episodes[int(self.episode_of[index])], int(self.step_of[index])) for index in indices.tolist()]
        frames = [self._frames(*place, randoms[row] if augment else None) for row, place in enumerate(places)]
        states = np.array([episode.states[step] for episode, step in places])
        chunks = np.array([episode.actions[step : step + self._chunk_steps] for episode, step in places])
        arrays = (
            np.array(frames),
            self._prompt_ids[self.episode_of[indices]],
            self._prompt_lengths[indices],
            self._statistics.proprio.normalise(states).astype(np.float32),
            self._statistics.action.normalise(chunks).astype(np.float32),
            self.directions[indices],
            self._telling_ids[self.episode_of[indices]],
            self._statistics.proprio.normalise(self._goals[indices]).astype(np.float32),
            np.array([random.standard_normal(self._noise_size, np.float32) for random in randoms]),
        )
        return Batch(*map(torch.from_numpy, arrays))

    def _frames(self, episode: Episode, step: int, random: np.random.Generator | None) -> list[np.ndarray]:
        try:
            stored = [torch.tensor(episode.images[camera][step]) for camera in self._cameras]
        except (InputError, OSError) as error:
            where = f"Step {step} of episode {episode.index_in_source} of {printable(episode.source)}"
            raise InputError(f"{where} cannot be read: {error}") from None
        frames = []
        for frame in stored:
            resample = resampler(*frame.shape[:2], self._image_px, frame.device)
            frames.append(
                Augmentation.draw(random)(resample.resize(frame).numpy()) if random else resample(frame).numpy()
            )
        return frames


def _goal_steps(openings: np.ndarray) -> np.ndarray:
    """For each step, the first later one at which a gripper passes half open, or else the last."""
    changes = np.flatnonzero(np.diff(openings > 0.5, axis=0).any(axis=1)) + 1
    return np.append(changes, len(openings) - 1)[np.searchsorted(changes, np.arange(len(openings)), side="right")]
