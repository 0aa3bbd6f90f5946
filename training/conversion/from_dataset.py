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
from training.conversion.labels import STILL_M, STILL_STROKE, busy_steps
from training.conversion.options import EpisodeOptions
from training.conversion.yields import MIN_STEPS, Yield
from training.episodes import Episode, EpisodeSource, Frames, camera_name
from training.readers.lerobot import LeRobotDataset

_LARGEST_JOINT_RAD = 2 * math.pi + 0.2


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
            steps = (
                np.arange(len(episode))
                if options.keep_idle
                else busy_steps(_activity(episode, profile), profile.rate_hz)
            )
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
        _to_our_units(actions, profile, options, is_joints=profile.action.space == "joints")
        if isinstance(profile, RobotProfile) and profile.state.channels == profile.action.channels:
            _to_our_units(states, profile, options, is_joints=profile.state.space == "joints")
    evenly_ns = np.rint(np.arange(len(episode)) * NS_PER_S / profile.rate_hz).astype(np.int64)
    return replace(
        episode,
        states=states,
        actions=actions,
        images={camera: _frames(episode.images, camera, options) for camera in profile.camera_names},
        stamps_ns=evenly_ns if episode.stamps_ns is None else episode.stamps_ns,
        demo=episode.demo or hashlib.sha256(episode.states.tobytes() + episode.actions.tobytes()).hexdigest(),
    )


def _by_name(numbers: np.ndarray, names: Sequence[str], channels: Sequence[str]) -> np.ndarray:
    return numbers[:, [names.index(name) for name in channels]] if sorted(names) == sorted(channels) else numbers


def _to_our_units(numbers: np.ndarray, profile: Profile, options: EpisodeOptions, is_joints: bool) -> None:
    grippers = profile.gripper_indices
    others = np.setdiff1d(range(numbers.shape[1]), grippers)
    if options.degrees and not is_joints:
        raise InputError("--degrees is for a profile whose states and actions are joints.")
    if options.degrees:
        numbers[:, others] = np.radians(numbers[:, others])
    if is_joints and (largest := np.abs(numbers[:, others]).max()) > _LARGEST_JOINT_RAD:
        raise InputError(f"A joint reads {largest:.4g} rad. If that is in degrees, add --degrees.")
    closed, opened = options.gripper_range or (0, 1)
    readings = numbers[:, grippers]
    openings = GripperJoint(joint="gripper", closed=closed, open=opened).opening(readings)
    if (np.abs(openings - 0.5) > 0.75).any():
        raise InputError(
            f"Its gripper runs from {readings.min():.4g} to {readings.max():.4g}. "
            "Give its values for closed and open, as in --gripper-range 0,800."
        )
    numbers[:, grippers] = openings.clip(0, 1)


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
    goals[:, profile.gripper_indices] *= STILL_M / STILL_STROKE
    return np.hstack([goals, np.vstack([episode.states, episode.states[-1:]])]) / STILL_M
