"""Measures how far int8 moves a checkpoint's actions from bfloat16's, on a dataset's own observations."""

import gc
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from anchor_align_ros.errors import InputError
from anchor_align_ros.inference.chunk_policy import load_trained
from anchor_align_ros.inference.int8_accuracy import MEAN_BOUND, P99_BOUND, VERDICT, Accuracy, ChannelError
from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.inference.policy import Policy
from anchor_align_ros.inference.queries import Query
from anchor_align_ros.model.loading import checkpoint_folder
from training.files import printable
from training.progress import tracked
from training.trainer.corpus import Corpus, read_corpus


def measure_accuracy(options: PolicyOptions, data: Sequence[str], samples: int) -> Accuracy:
    """One model is in memory at a time. `options.device` is the reference's."""
    corpus = read_corpus(data, chunk_steps=1)
    queries = _spread_queries(corpus, samples)
    pinned = {"checkpoint": str(checkpoint_folder(options.checkpoint))}  # a run may save a newer one meanwhile
    policy = load_trained(options.model_copy(update=pinned | {"precision": "bfloat16"}))
    corpus.profile.check_same_meaning(policy.profile)
    reference = _chunks(policy, queries)
    del policy
    gc.collect()
    policy = load_trained(options.model_copy(update=pinned | {"precision": "int8", "device": "cpu"}))
    unit = policy.statistics.action.unit()
    errors = np.abs((_chunks(policy, queries) - reference) / unit).reshape(-1, len(unit))
    channels = {
        name: ChannelError(mean=each.mean(), p99=np.percentile(each, 99), largest=each.max())
        for name, each in zip(corpus.profile.action.channels, errors.T, strict=True)
    }
    details = {key: value for key, value in policy.details.items() if key != VERDICT}
    return Accuracy(format_version=1, policy=details, data=corpus.fingerprint, samples=samples, channels=channels)


def _spread_queries(corpus: Corpus, count: int) -> list[Query]:
    places = [(episode, step) for episode in corpus.episodes for step in range(len(episode))]
    if len(places) < count:
        raise InputError(f"The data has {len(places)} steps, and {count} are to be compared. Add more data.")
    drawn = [places[index] for index in np.random.default_rng(0).choice(len(places), count, replace=False)]
    return [episode.query(corpus.profile.camera_names, step) for episode, step in drawn]


def _chunks(policy: Policy, queries: list[Query]) -> np.ndarray:
    return np.array([policy.predict(*query) for query in tracked(queries, policy.details["precision"])])


def format_accuracy(accuracy: Accuracy, path: Path) -> str:
    rows: dict[str, tuple[float, ...]] = {
        name: (error.mean, error.p99, error.largest) for name, error in accuracy.channels.items()
    }
    rows["bound"] = MEAN_BOUND, P99_BOUND
    width = max(map(len, rows)) + 2
    return "\n".join(
        [
            f"int8 against bfloat16 on {accuracy.samples} observations, in normalised actions",
            f"{'':<{width}}{'mean':>9}{'p99':>9}{'largest':>9}",
            *(f"{name:<{width}}" + "".join(f"{value:>9.4f}" for value in values) for name, values in rows.items()),
            f"The error is {accuracy.verdict}. The result is stored in {printable(str(path))}",
        ]
    )
