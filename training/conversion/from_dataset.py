"""Fits another dataset's episodes to a profile."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from anchor_align_ros.errors import InputError
from anchor_align_ros.instructions import clean_instruction
from anchor_align_ros.observation.streams import NS_PER_S
from anchor_align_ros.robot.arms import GripperJoint
from anchor_align_ros.robot.profile import Profile, RobotProfile
from training.conversion.labels import STILL_M, busy_steps
from training.conversion.motions import as_gripper_actions, check_radians
from training.conversion.options import EpisodeOptions
from training.conversion.yields import MIN_STEPS, Yield
from training.episodes import Episode, EpisodeSource, Frames, camera_name
from training.readers.lerobot import LeRobotDataset
from training.readers.rlds import RldsDataset

_STILL_DELTA = 1e-5  # a step that is dropped takes its delta with it


def check_fits(dataset: EpisodeSource, profile: Profile, options: EpisodeOptions) -> None:
    """Refuses what is known to mean something else, before any work is done."""
    if dataset.profile is not None:
        if difference := profile.difference_from(dataset.profile):
            raise InputError(f"It was made with {difference}. Leave out --profile.")
        if options.degrees or options.gripper_range:
            raise InputError("Its units are known, so leave out --degrees and --gripper-range.")
    if isinstance(dataset, LeRobotDataset):
        if not math.isclose(dataset.rate_hz, profile.rate_hz, rel_tol=0.01):
            raise InputError(f"It runs at {dataset.rate_hz:g} Hz, and the profile's rate_hz is {profile.rate_hz:g}.")
        if profile.action.space != "joints" and any("joint" in name.lower() for name in dataset.action_names):
            raise InputError(f"Its actions are joints, and those of the profile {profile.name!r} are not.")


def dataset_episodes(
    dataset: EpisodeSource,
    indices: range,
    profile: Profile,
    options: EpisodeOptions,
    instructions: Mapping[int | None, str],
    result: Yield,
) -> Iterator[Episode]:
    for index in indices:
        try:
            episode = _fitted(dataset[index], dataset, profile, options)
            given = instructions.get(index) or instructions.get(None) or options.instruction
            episode = replace(episode, instruction=clean_instruction(given or episode.instruction))
            steps = np.arange(len(episode))
            if not options.keep_idle and not _is_ours(dataset):
                steps = busy_steps(_activity(episode, profile), profile.rate_hz)
            if len(steps) < MIN_STEPS:
                raise InputError(f"It has {len(steps)} steps that move, and needs {MIN_STEPS}.")
        except InputError as error:
            result.failures.append(f"Episode {index}: {error}")
            continue
        result.idle_steps += len(episode) - len(steps)
        result.note_travel(np.ptp(episode.actions[:, profile.gripper_indices], axis=0).tolist())
        yield episode.at_steps(steps)


def _fitted(episode: Episode, dataset: EpisodeSource, profile: Profile, options: EpisodeOptions) -> Episode:
    states, actions = episode.states.astype(np.float64), episode.actions.astype(np.float64)
    for kind, numbers, channels in (
        ("state", states, profile.state.channels),
        ("action", actions, profile.action.channels),
    ):
        if numbers.shape[1:] != (len(channels),):
            raise InputError(
                f"Its {kind} has the shape {numbers.shape[1:]}, and the profile's has {len(channels)} numbers."
            )
        if not np.isfinite(numbers).all():
            raise InputError(f"Its {kind} is NaN or infinite.")
    if len(episode) < MIN_STEPS or {len(states), *map(len, episode.images.values())} != {len(episode)}:
        raise InputError(f"It needs at least {MIN_STEPS} steps, each with a state, an action and its images.")
    if isinstance(dataset, LeRobotDataset):
        states = _by_name(states, dataset.state_names, profile.state.channels)
        actions = _by_name(actions, dataset.action_names, profile.action.channels)
    if dataset.profile is None:
        _to_our_units(states, actions, profile, options)
    content = (
        f"{episode.source} {episode.index_in_source}".encode()
        if _is_ours(dataset)
        else states.tobytes() + actions.tobytes()
    )
    evenly_ns = np.rint(np.arange(len(episode)) * NS_PER_S / profile.rate_hz).astype(np.int64)
    return replace(
        episode,
        states=states,
        actions=actions,
        images={camera: _frames(episode.images, camera, options) for camera in profile.camera_names},
        stamps_ns=evenly_ns if episode.stamps_ns is None else episode.stamps_ns,
        demo=episode.demo or hashlib.sha256(content).hexdigest(),
    )


def _by_name(numbers: np.ndarray, names: Sequence[str], channels: Sequence[str]) -> np.ndarray:
    return numbers[:, [names.index(name) for name in channels]] if sorted(names) == sorted(channels) else numbers


def _to_our_units(states: np.ndarray, actions: np.ndarray, profile: Profile, options: EpisodeOptions) -> None:
    """The channels that a state shares with an action are taken to have its units."""
    grippers = [profile.action.channels[index] for index in profile.gripper_indices]
    joints = set(profile.action.channels) - set(grippers) if profile.action.space == "joints" else set()
    if options.degrees and not joints:
        raise InputError("--degrees is for a profile whose actions are joints.")
    # Without a robot section, the live node passes a gripper's reading on as it comes.
    state_grippers = grippers if isinstance(profile, RobotProfile) else []
    for numbers, section, scaled in ((actions, profile.action, grippers), (states, profile.state, state_grippers)):
        is_joint, is_gripper = np.isin(section.channels, list(joints)), np.isin(section.channels, scaled)
        if options.degrees:
            numbers[:, is_joint] = np.radians(numbers[:, is_joint])
        check_radians(numbers[:, is_joint], "If that is in degrees, add --degrees.")
        numbers[:, is_gripper] = _openings(numbers[:, is_gripper], *options.gripper_range or (0, 1))
    for index in profile.gripper_indices:
        actions[:, index] = as_gripper_actions(profile, actions[:, index], options.actions != "measured")


def _openings(readings: np.ndarray, closed: float, opened: float) -> np.ndarray:
    openings = GripperJoint(joint="gripper", closed=closed, open=opened).opening(readings)
    if (np.abs(openings - 0.5) > 0.75).any():
        raise InputError(
            f"Its gripper runs from {readings.min():.4g} to {readings.max():.4g}. "
            "Give its values for closed and open, as in --gripper-range 0,800."
        )
    return openings.clip(0, 1)


def _is_ours(dataset: EpisodeSource) -> bool:
    return isinstance(dataset, RldsDataset) and dataset.supplement is not None


def _frames(images: Mapping[str, Frames], camera: str, options: EpisodeOptions) -> Frames:
    name = (options.cameras or {}).get(camera, camera)
    if (frames := images.get(name, images.get(camera_name(name.rpartition(".")[2])))) is None:
        raise InputError(
            f"It has no camera {name!r}, but {', '.join(images) or 'none'}. Choose with --cameras {camera}=NAME."
        )
    return frames


def _activity(episode: Episode, profile: Profile) -> np.ndarray:
    """A row before each action, and one after the last."""
    is_summed = np.full(episode.actions.shape[1], profile.action.space == "end_effector_delta")
    is_summed[profile.gripper_indices] = False
    goals = np.where(is_summed, episode.actions.cumsum(axis=0), episode.actions)
    goals = np.vstack([goals[:1] * ~is_summed, goals])
    return np.hstack(
        [goals / np.where(is_summed, _STILL_DELTA, STILL_M), np.vstack([episode.states, episode.states[-1:]]) / STILL_M]
    )
