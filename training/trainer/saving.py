"""Writes checkpoints so that each is either whole or absent."""

import os
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from anchor_align_ros.model.checkpoint import WEIGHTS_FILE, Checkpoint
from anchor_align_ros.model.files import write_safetensors
from anchor_align_ros.model.own_layout import TRAINED_FILE, Adapters, narrowed, write_description
from anchor_align_ros.model.run_folders import saved_steps, step_folder
from training.files import whole_folder
from training.trainer.learner import Learner

OPTIMISER_FILE = "optimiser.safetensors"
_RESUMABLE = 2  # older checkpoints lose their optimiser's state, which is twice their size


def save_step(
    run: Path, step: int, student: Checkpoint, adapters: Adapters | None, learner: Learner, moments: dict[str, Tensor]
) -> Path:
    earlier, folder = saved_steps(run), step_folder(run, step)
    frozen = {name: each for name, each in learner.parameters.items() if name not in learner.trained}
    with whole_folder(folder) as staging:
        training = (student.training or {}) | {"step": step}
        write_description(staging, replace(student, training=training), adapters)
        write_safetensors(staging / OPTIMISER_FILE, moments)
        write_safetensors(staging / (TRAINED_FILE if frozen else WEIGHTS_FILE), learner.trained)
        if frozen and not (earlier and _linked(earlier[-1] / WEIGHTS_FILE, staging / WEIGHTS_FILE)):
            write_safetensors(staging / WEIGHTS_FILE, narrowed(frozen))
    for old in saved_steps(run)[:-_RESUMABLE]:
        (old / OPTIMISER_FILE).unlink(missing_ok=True)
    return folder


def _linked(existing: Path, new: Path) -> bool:
    """A run's checkpoints share their frozen weights, where the file system has hard links."""
    try:
        os.link(existing, new)
    except OSError:
        return False
    return True
