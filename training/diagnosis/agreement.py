"""Scores a policy's words and actions against the trajectories, and against each other."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np

from anchor_align_ros.inference.policy import Policy
from anchor_align_ros.robot.profile import Profile
from training.diagnosis.axes import AXES, Axis
from training.diagnosis.reader import Reader
from training.diagnosis.trajectories import Trajectory
from training.progress import tracked


class Row(NamedTuple):
    trajectory: int
    true: str
    said: str | None
    done: str | None


def score_axis(
    name: str, policy: Policy, reader: Reader | None, profile: Profile, trajectories: Sequence[Trajectory], samples: int
) -> dict[str, Any]:
    """Without a `reader`, the policy has no language but what the align loss taught it."""
    axis, rows, source = AXES[name], [], None
    for index, step, true in tracked(_drawn(axis, profile, trajectories, policy.config.chunk_steps, samples), name):
        images, _, instruction = query = trajectories[index].query_at(step)
        answer, said = policy.answer(*query), None
        if name == "direction" and answer.direction_probabilities is not None:
            said, source = axis.words[answer.direction_probabilities.argmax()], "trained"
        elif reader:
            said, source = reader.choose(images, axis.question.format(instruction.lower()), axis.words), "prompted"
        rows.append(Row(index, true, said, axis.answer_of(profile, answer.actions)))
    return {"language": source} | figures_of(rows, [each.success for each in trajectories])


def figures_of(rows: Sequence[Row], successes: Sequence[bool | None]) -> dict[str, Any]:
    spoken, labels = [row for row in rows if row.said], Counter(row.true for row in rows)
    by_trajectory = defaultdict(list)
    for row in spoken:
        by_trajectory[row.trajectory].append(row.said == row.done)
    judged = [
        (np.mean(each), successes[index]) for index, each in by_trajectory.items() if successes[index] is not None
    ]
    pairs = np.array(judged, float).reshape(-1, 2).T
    varies = len(judged) > 2 and np.ptp(pairs, axis=1).all()
    outcomes = Counter((row.said == row.true, row.done == row.true) for row in spoken)
    names = {
        "both_right": (True, True),
        "only_language": (True, False),
        "only_action": (False, True),
        "neither": (False, False),
    }
    return {
        "samples": len(rows),
        "labels": dict(labels),
        "commonest_label_share": max(labels.values()) / len(rows) if rows else None,
        "language_accuracy": _share([row.said == row.true for row in spoken]),
        "action_accuracy": _share([row.done == row.true for row in rows]),
        "agreement": _share([row.said == row.done for row in spoken]),
        "correlation_with_success": float(np.corrcoef(pairs)[0, 1]) if varies else None,
        "outcomes": {name: outcomes[key] for name, key in names.items()},
    }


def _share(hits: Sequence[bool]) -> float | None:
    return float(np.mean(hits)) if hits else None


def _drawn(
    axis: Axis, profile: Profile, trajectories: Sequence[Trajectory], chunk_steps: int, count: int
) -> list[tuple[int, int, str]]:
    """Each label in turn, so that always giving the commonest answer earns little."""
    by_label, random = defaultdict(list), np.random.default_rng(0)
    for index in random.permutation(len(trajectories))[:count].tolist():
        for step, label in axis.window(profile, trajectories[index], chunk_steps).items():
            by_label[label].append((index, step, label))
    for places in by_label.values():
        random.shuffle(places)
    return list(islice(filter(None, chain.from_iterable(zip_longest(*by_label.values()))), count))
