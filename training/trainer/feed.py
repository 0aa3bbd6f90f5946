"""Which samples each step takes. That follows from the seed and the step alone, so a resumed run, or one with
other workers, processes or micro-batches, sees the very same ones."""

import signal
import traceback
from collections.abc import Generator
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from anchor_align_ros.errors import InputError
from anchor_align_ros.signals import STOP_SIGNALS
from anchor_align_ros.workers import FORKING
from training.trainer.corpus import Corpus
from training.trainer.losses import Totals
from training.trainer.recipe import Recipe
from training.trainer.samples import Batch, Samples

_ORDER, _AUGMENTATION = range(2)  # they keep the random streams apart
_OPENING_S = 0.5  # later, the arm's own path gives its goal away, and the instruction can be ignored


class StepData(NamedTuple):
    """One process's share of a step."""

    batches: list[Batch]
    totals: Totals


class Order:
    """An endless stream of epochs. Each holds every sample as often as its weight says, shuffled."""

    def __init__(self, weights: np.ndarray, seed: int):
        self._seed = seed
        groups = {float(weight): np.flatnonzero(weights == weight) for weight in np.unique(weights)}
        self._draws = [(group, max(round(len(group) * weight), 1)) for weight, group in groups.items()]
        self.epoch_size = sum(count for _, count in self._draws)
        self._epoch: tuple[int, np.ndarray] | None = None

    def __getitem__(self, position: int) -> int:
        number, place = divmod(position, self.epoch_size)
        if self._epoch is None or self._epoch[0] != number:
            random = np.random.default_rng([self._seed, _ORDER, number])
            drawn = [np.resize(random.permutation(group), count) for group, count in self._draws]
            self._epoch = number, random.permutation(np.concatenate(drawn))
        return self._epoch[1][place]


def sample_weights(samples: Samples, corpus: Corpus, recipe: Recipe) -> np.ndarray:
    by_episode = np.repeat(recipe.data_weights or [1.0] * len(corpus.train), list(map(len, corpus.train)))
    is_opening = samples.step_of < _OPENING_S * corpus.profile.rate_hz
    return by_episode[samples.episode_of] * np.where(is_opening, recipe.opening_weight, 1)


class Feed(Dataset):
    def __init__(self, samples: Samples, order: Order, recipe: Recipe, rank: int = 0, processes: int = 1):
        self._samples, self._order, self._recipe = samples, order, recipe
        self._rows = np.arange(rank, recipe.batch_size, processes)

    def __getitem__(self, step: int) -> StepData | InputError:
        """An error is handed over, because the loader would bury its message in a traceback."""
        samples, recipe = self._samples, self._recipe
        indices = np.array([self._order[step * recipe.batch_size + row] for row in range(recipe.batch_size)])
        batches = []
        try:
            for rows in np.array_split(self._rows, -(-len(self._rows) // recipe.micro_batch_size)):
                randoms = [np.random.default_rng([recipe.seed, _AUGMENTATION, step, row]) for row in rows.tolist()]
                batches.append(samples.batch(indices[rows], randoms, recipe.augment))
        except InputError as error:
            return error
        return StepData(batches, samples.totals(indices))

    def steps(self, steps: range, workers: int, device: torch.device) -> Generator[StepData]:
        cv2.setNumThreads(1)  # its threads do not survive a fork
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=steps,
            num_workers=workers,
            multiprocessing_context=FORKING if workers else None,
            pin_memory=device.type == "cuda",
            worker_init_fn=_leave_stopping_to_the_parent,
        )
        try:
            for data in loader:
                if isinstance(data, InputError):
                    raise data
                yield data
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # they would keep the workers alive, and the exit waiting
            raise


def _leave_stopping_to_the_parent(_worker: int) -> None:
    """Terminals and schedulers signal every process, and a dead worker would keep the parent from saving."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
