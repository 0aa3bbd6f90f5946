"""Does the action change when the instruction names something else?"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from anchor_align_ros.inference.policy import Policy
from training.diagnosis.trajectories import Trajectory
from training.progress import tracked

LEAST_RATIO = 0.25
_LEAST_SPREAD = 0.1  # where all scenes begin alike, a change must still be well above rounding
_COLOURS = ("red", "green", "blue", "yellow", "pink", "black", "white", "orange", "purple", "brown", "grey", "gray")
_COLOUR = re.compile(rf"\b({'|'.join(_COLOURS)})\b", re.IGNORECASE)
_EXAMPLES = 12


def measure_sensitivity(
    policy: Policy, trajectories: Sequence[Trajectory], given: Sequence[str], samples: int
) -> dict[str, Any]:
    """At first steps only. Later, the arm's own path gives its goal away, and even a good policy may not listen."""
    random, known = np.random.default_rng(0), list(Counter(each.instruction for each in trajectories))
    scale, chunks = policy.statistics.action.unit(), []
    examples: list[dict[str, Any]] = []
    for index in tracked(random.permutation(len(trajectories))[:samples].tolist(), "instructions"):
        images, state, own = trajectories[index].query_at(trajectories[index].seen_steps[0])
        if others := _others(own, given) or _others(own, known) or _recoloured(own):
            other = others[random.integers(len(others))]
            chunks.append(pair := policy.predict_batch([(images, state, text) for text in (own, other)]) / scale)
            examples.append({"instruction": own, "other": other, "change": float(np.abs(pair[0] - pair[1]).mean())})
    if not examples:
        return {"samples": 0, "change": None, "spread": None, "ratio": None, "least_changed": []}
    change, own_chunks = np.mean([each["change"] for each in examples]), np.array(chunks)[:, 0]
    spread = np.abs(own_chunks - np.roll(own_chunks, 1, axis=0)).mean()
    return {
        "samples": len(examples),
        "change": float(change),
        "spread": float(spread),
        "ratio": float(change / max(spread, _LEAST_SPREAD)),
        "least_changed": sorted(examples, key=lambda each: each["change"])[:_EXAMPLES],
    }


def _others(own: str, instructions: Sequence[str]) -> list[str]:
    return [each for each in instructions if each.lower() != own.lower()]


def _recoloured(own: str) -> list[str]:
    return _others(own, [_COLOUR.sub(colour, own, count=1) for colour in _COLOURS[:5]])
