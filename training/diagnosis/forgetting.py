"""How far a policy's backbone has moved from its base VLM, and what it can still say about a picture."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import cv2
import numpy as np
import torch

from anchor_align_ros.inference.inputs import question
from training.diagnosis.reader import Reader
from training.diagnosis.trajectories import Trajectory
from training.progress import tracked

_COLOURS = {
    "red": (220, 30, 30),
    "green": (30, 170, 50),
    "blue": (30, 60, 220),
    "yellow": (245, 225, 30),
    "pink": (255, 150, 200),
    "black": (15, 15, 15),
}
_SHAPES = {"circle": 48, "square": 4, "triangle": 3}  # by their corners
_SIDE_PX = 512
_MOST_DRIFT_SAMPLES = 16


def measure_forgetting(ours: Reader, base: Reader, trajectories: Sequence[Trajectory], samples: int) -> dict[str, Any]:
    random, drifts = np.random.default_rng(0), []
    for index in tracked(random.integers(len(trajectories), size=min(samples, _MOST_DRIFT_SAMPLES)).tolist(), "drift"):
        images, _, instruction = trajectories[index].query_at(int(random.choice(trajectories[index].seen_steps)))
        after, before = (reader.states(images, question(instruction)) for reader in (ours, base))
        now, then = (
            torch.cat(each.layers)[:, : int(each.last_prompt_position) + 1].float() for each in (after, before)
        )
        drifts.append(((now - then).norm(dim=-1) / then.norm(dim=-1)).mean(dim=1).tolist())
    answers = []
    for picture, asked, words, true in tracked(list(_visual_questions())[:samples], "visual questions"):
        images = dict.fromkeys(ours.policy.cameras, picture)
        before_word, after_word = (reader.choose(images, asked, words) for reader in (base, ours))
        answers.append({"question": asked, "true": true, "before": before_word, "after": after_word})
    return {
        "drift_by_layer": np.mean(drifts, axis=0).tolist(),
        "visual_accuracy": {
            when: float(np.mean([each[when] == each["true"] for each in answers])) for when in ("before", "after")
        },
        "visual_answers": answers,
    }


def _visual_questions() -> Iterator[tuple[np.ndarray, str, tuple[str, ...], str]]:
    """Of drawn shapes, whose answers are certain. Each colour and each shape is asked about equally often."""
    for number, (turn, colour) in enumerate(product(range(2), _COLOURS)):
        shape = list(_SHAPES)[(number + turn) % len(_SHAPES)]
        angles = (np.arange(corners := _SHAPES[shape]) + 0.5) * 2 * np.pi / corners
        outline = _SIDE_PX * (0.5 + 0.3 * np.column_stack([np.sin(angles), np.cos(angles)]))
        picture = np.full((_SIDE_PX, _SIDE_PX, 3), 235, np.uint8)
        cv2.fillPoly(picture, [outline.astype(np.int32)], _COLOURS[colour], cv2.LINE_AA)
        yield picture, f"What color is the {shape}? Answer in one word.", tuple(_COLOURS), colour
        yield picture, f"What shape is the {colour} object? Answer in one word.", tuple(_SHAPES), shape
