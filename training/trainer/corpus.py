"""The datasets of a run: their checked episodes, their statistics and their fingerprint."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from anchor_align_ros.errors import InputError
from anchor_align_ros.instructions import check_instruction_text
from anchor_align_ros.model.statistics import Bounds, Statistics
from anchor_align_ros.observation.scene import Scene
from anchor_align_ros.robot.profile import Profile
from training.episodes import HELD_OUT_SPLITS, Episode, EpisodeSource
from training.files import printable
from training.readers.opening import open_dataset

# A channel that never moves holds only rounding noise, which scaling would blow up to the whole range.
MIN_SPAN = 1e-3
_SCENE_FRAMES = 64


@dataclass(frozen=True)
class Corpus:
    name: str
    profile: Profile
    train: list[list[Episode]]  # by dataset; each episode holds at least one chunk
    held_out: list[Episode]
    statistics: Statistics
    fingerprint: str

    @property
    def episodes(self) -> list[Episode]:
        return [episode for part in (*self.train, self.held_out) for episode in part]

    def scene(self) -> Scene:
        """From the episodes that begin a demonstration, and not the pieces that follow a gap."""
        firsts = list({(each.source, each.index_in_source): each for each in reversed(self.episodes)}.values())
        shown = firsts[:: -(-len(firsts) // _SCENE_FRAMES)]
        frames = {camera: [each.images[camera][0] for each in shown] for camera in self.profile.camera_names}
        return Scene.of(
            frames,
            self.profile.state.channels,
            [each.states for each in self.episodes],
            [each.states[0] for each in firsts],
        )


def read_corpus(paths: Sequence[str], chunk_steps: int, outlier_share: float = 0.01) -> Corpus:
    if not paths:
        raise InputError("The recipe names no data. Add --data with a dataset's folder.")
    datasets = [open_dataset(Path(path)) for path in paths]
    profile = _shared_profile(paths, datasets)
    train, held_out, digest = [], [], hashlib.sha256()
    for path, dataset in zip(paths, datasets, strict=True):
        episodes = [episode for episode in dataset if len(episode) >= chunk_steps]
        for episode in episodes:
            _check(path, episode, profile)
            digest.update(_content(episode, profile))
        train.append([episode for episode in episodes if episode.split not in HELD_OUT_SPLITS])
        held_out += [episode for episode in episodes if episode.split in HELD_OUT_SPLITS]
        if not train[-1]:
            raise InputError(f"{path} has no training episode as long as a chunk, which is {chunk_steps} steps.")
        digest.update(b"end of a dataset")
    statistics = _statistics([episode for part in train for episode in part], profile, outlier_share)
    name = "+".join(dict.fromkeys(dataset.name for dataset in datasets))
    return Corpus(name, profile, train, held_out, statistics, digest.hexdigest())


def _shared_profile(paths: Sequence[str], datasets: Sequence[EpisodeSource]) -> Profile:
    first = datasets[0].profile
    for path, dataset in zip(paths, datasets, strict=True):
        if (profile := dataset.profile) is None:
            raise InputError(
                f"{path} does not say what its numbers mean. Give it a profile with `anchor-align convert --profile`."
            )
        assert first is not None
        difference = first.difference_from(profile)
        for field, ours, theirs in (
            ("action.source", first.action.source, profile.action.source),
            ("image_size_px", first.image_size_px, profile.image_size_px),
        ):
            difference = difference or (None if ours == theirs else f"{field} = {theirs!r}, and not {ours!r}")
        if difference:
            raise InputError(f"{path} cannot be mixed with {paths[0]}: it has {difference}. Convert both alike.")
    assert first is not None
    return first


def _check(path: str, episode: Episode, profile: Profile) -> None:
    where = f"{path}: episode {episode.index_in_source} of {printable(episode.source)}"
    sizes, wanted = (
        (episode.states.shape[1:], episode.actions.shape[1:]),
        ((len(profile.state.channels),), (len(profile.action.channels),)),
    )
    if sizes != wanted or not set(profile.camera_names) <= set(episode.images):
        raise InputError(f"{where} lacks the cameras, state or actions of the profile {profile.name!r}.")
    if not (np.isfinite(episode.states).all() and np.isfinite(episode.actions).all()):
        raise InputError(f"{where} has NaN or infinite values. `anchor-align convert` leaves such steps out.")
    try:
        check_instruction_text(episode.instruction)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _content(episode: Episode, profile: Profile) -> bytes:
    """Of its images only the first ones count, since decoding all would take minutes."""
    arrays = [episode.states, episode.actions, *(episode.images[camera][0] for camera in profile.camera_names)]
    text = f"{len(episode)} {episode.split in HELD_OUT_SPLITS} {episode.instruction}"
    return b"".join([text.encode(), *(array.tobytes() for array in arrays)])


def _statistics(episodes: list[Episode], profile: Profile, outlier_share: float) -> Statistics:
    actions = np.concatenate([episode.actions for episode in episodes])
    is_scaled = tuple(index not in profile.gripper_indices for index in range(actions.shape[1]))
    states = np.concatenate([episode.states for episode in episodes])
    return Statistics(action=_bounds(actions, is_scaled, outlier_share), proprio=_bounds(states, None, outlier_share))


def _bounds(rows: np.ndarray, mask: tuple[bool, ...] | None, outlier_share: float) -> Bounds:
    low, high = np.quantile(rows.astype(np.float64), [outlier_share, 1 - outlier_share], axis=0)
    margin = np.maximum(MIN_SPAN - (high - low), 0) / 2
    return Bounds(q01=(low - margin).tolist(), q99=(high + margin).tolist(), mask=mask)
