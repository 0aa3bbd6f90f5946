"""A dataset in figures: its channels, its direction labels, and the episodes that stand out."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from anchor_align_ros.errors import InputError
from anchor_align_ros.robot.directions import DIRECTION_WORDS, NO_DIRECTION, direction_labels
from anchor_align_ros.robot.profile import Profile
from training.conversion.labels import GRIPPER_MOVED
from training.conversion.yields import MIN_STEPS
from training.episodes import Episode, EpisodeSource
from training.readers.rlds import RldsDataset
from training.rlds.writer import channel_statistics

_LENGTH_RATIO = 2.5
_SPANS_OUTSIDE = 1.5  # how far past the 1st or 99th percentile, in distances between the two
_RARE_DIRECTION = 0.01
_CONSTANT = 1e-5


@dataclass
class Survey:
    """Each episode's numbers, without its images."""

    dataset: EpisodeSource
    profile: Profile | None
    episodes: dict[int, Episode] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    cameras: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, dataset: EpisodeSource, profile: Profile | None) -> "Survey":
        survey = cls(dataset, profile or dataset.profile)
        for index in range(len(dataset)):
            try:
                survey._add(index, dataset[index])
            except InputError as error:
                survey.failures.append(f"Episode {index}: {error}")
        if not survey.episodes:
            raise InputError(next(iter(survey.failures), "The dataset has no episode."))
        if survey.profile and len(survey.profile.action.channels) != (size := survey.rows("actions").shape[1]):
            raise InputError(
                f"The dataset's actions have {size} numbers, which the profile {survey.profile.name!r} does not fit."
            )
        return survey

    def _add(self, index: int, episode: Episode) -> None:
        if len(episode) == 0:
            raise InputError("It has no step.")
        states, actions = (
            numbers.reshape(len(numbers), -1).astype(np.float32) for numbers in (episode.states, episode.actions)
        )
        if not (np.isfinite(states).all() and np.isfinite(actions).all()):
            raise InputError("A state or an action is NaN or infinite.")
        for camera, frames in episode.images.items():
            if camera not in self.cameras:
                self.cameras[camera] = "{1}x{0}".format(*frames[0].shape)
        self.episodes[index] = replace(episode, states=states, actions=actions, images={})

    def rows(self, kind: str) -> np.ndarray:
        return np.concatenate([getattr(episode, kind) for episode in self.episodes.values()])

    def names(self, section: str, size: int) -> list[str]:
        channels = getattr(self.profile, section).channels if self.profile else ()
        return list(channels) if len(channels) == size else [f"{section}[{index}]" for index in range(size)]


def describe_dataset(survey: Survey) -> dict[str, Any]:
    episodes, profile, dataset = survey.episodes.values(), survey.profile, survey.dataset
    actions, states = survey.rows("actions"), survey.rows("states")
    channels = {
        section: {"channels": survey.names(section, rows.shape[1]), **channel_statistics(rows)}
        for section, rows in (("action", actions), ("state", states))
    }
    directions = _directions(survey)
    conversion = dataset.supplement.conversion if isinstance(dataset, RldsDataset) and dataset.supplement else {}
    return {
        "format_version": 1,
        "kind": "dataset",
        "name": dataset.name,
        "profile": profile
        and {
            "name": profile.name,
            "rate_hz": profile.rate_hz,
            "action_space": profile.action.space,
            "action_source": profile.action.source,
        },
        "episodes": len(episodes),
        "steps": len(actions),
        "splits": dict(Counter(episode.split or "all" for episode in episodes)),
        "cameras": survey.cameras,
        "instructions": dict(Counter(episode.instruction for episode in episodes).most_common()),
        **channels,
        "directions": directions,
        "outliers": _outliers(survey, channels["action"]),
        "warnings": _warnings(survey, channels["action"], directions),
        "failures": survey.failures,
        "conversion": conversion,
    }


def _directions(survey: Survey) -> dict[str, int] | None:
    if survey.profile is None:
        return None
    counts: Counter[int] = Counter()
    for episode in survey.episodes.values():
        if (labels := direction_labels(survey.profile, episode.actions, MIN_STEPS)) is None:
            return None
        counts.update(labels.tolist())
    return {word: counts[index] for index, word in enumerate(DIRECTION_WORDS)} | {"none": counts[NO_DIRECTION]}


def _outliers(survey: Survey, action: dict[str, Any]) -> list[dict[str, Any]]:
    grippers = survey.profile.gripper_indices if survey.profile else []
    low, high = np.array(action["q01"]), np.array(action["q99"])
    # A channel that is nearly always at rest has no scale of its own.
    spans = np.where(high > low, np.maximum(high - low, 0.2 * np.median(high - low)), np.inf)
    spans[grippers] = np.inf
    usual_steps = np.median([len(episode) for episode in survey.episodes.values()])
    grasps = {
        index: bool((np.ptp(episode.actions[:, grippers], axis=0) > GRIPPER_MOVED).any())
        for index, episode in survey.episodes.items()
    }
    outliers: list[dict[str, Any]] = []
    seen: dict[int, int] = {}
    most_grasp = np.mean(list(grasps.values())) > 0.5
    for index, episode in survey.episodes.items():
        reasons = []
        if not 1 / _LENGTH_RATIO <= len(episode) / usual_steps <= _LENGTH_RATIO or len(episode) < MIN_STEPS:
            reasons.append(f"It has {len(episode)} steps, and most have about {usual_steps:.0f}.")
        excess = np.maximum(low - episode.actions, episode.actions - high) / spans
        if excess.max() > _SPANS_OUTSIDE:
            step, channel = np.unravel_index(excess.argmax(), excess.shape)
            reasons.append(
                f"{action['channels'][channel]} is {episode.actions[step, channel]:.3g} at step {step}, far outside "
                f"its usual {low[channel]:.3g} to {high[channel]:.3g}."
            )
        if most_grasp and not grasps[index]:
            reasons.append("Its gripper never moves.")
        if not episode.instruction.strip():
            reasons.append("It has no instruction, so OpenVLA's loader skips it.")
        if not episode.is_complete:
            reasons.append("It ends before its demonstration does.")
        if (first := seen.setdefault(hash(episode.actions.tobytes()), index)) != index:
            reasons.append(f"It repeats episode {first}.")
        if reasons:
            outliers.append({"episode": index, "source": episode.source, "reasons": reasons})
    return outliers


def _warnings(survey: Survey, action: dict[str, Any], directions: dict[str, int] | None) -> list[str]:
    warnings = []
    if constant := [
        name
        for name, low, high in zip(*(action[key] for key in ("channels", "q01", "q99")), strict=True)
        if high - low < _CONSTANT
    ]:
        warnings.append(f"These actions hardly ever change, so a policy cannot learn them: {', '.join(constant)}.")
    if directions:
        labelled = sum(directions[word] for word in DIRECTION_WORDS)
        if rare := [word for word in DIRECTION_WORDS if directions[word] <= _RARE_DIRECTION * labelled]:
            warnings.append(f"The align loss will hardly ever see these directions: {', '.join(rare)}.")
    if not any(episode.split in ("val", "validation") for episode in survey.episodes.values()):
        warnings.append("There is no validation split.")
    return warnings
