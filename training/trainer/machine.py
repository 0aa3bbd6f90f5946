"""The devices and processes that a run uses."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.tracking import get_available_trackers
from accelerate.utils import DistributedType

from anchor_align_ros.errors import InputError, unknown
from anchor_align_ros.inference.hardware import choose_device
from training.trainer.recipe import Recipe

_DATA_PARALLEL = (DistributedType.NO, DistributedType.MULTI_CPU, DistributedType.MULTI_GPU)


def open_accelerator(recipe: Recipe, out: Path | None = None) -> Accelerator:
    device = choose_device(recipe.device)
    if device.index is not None:
        if "LOCAL_RANK" in os.environ:
            raise InputError("Each launched process takes its own GPU. Choose them with CUDA_VISIBLE_DEVICES.")
        torch.cuda.set_device(device)
    installed = [str(tracker) for tracker in get_available_trackers()]
    for tracker in recipe.trackers:
        if tracker not in installed:
            raise unknown("installed tracker", tracker, installed)
    accelerator = Accelerator(
        cpu=device.type == "cpu" and "LOCAL_RANK" in os.environ,
        mixed_precision="no",  # the objective casts by itself, and keeps frozen weights narrow
        dynamo_backend="no",
        log_with=list(recipe.trackers) or None,
        project_dir=out,
    )
    if accelerator.distributed_type not in _DATA_PARALLEL:
        raise InputError(f"accelerate is set up for {accelerator.distributed_type.value}. Use plain multi-GPU.")
    if recipe.batch_size % accelerator.num_processes:
        raise InputError(
            f"batch_size is {recipe.batch_size} for all processes together, which {accelerator.num_processes} "
            "cannot share evenly. Make it a multiple of their number."
        )
    return accelerator


def training_device(recipe: Recipe, accelerator: Accelerator) -> torch.device:
    """accelerate keeps its first choice for a process's life, so it chooses only among launched processes."""
    return accelerator.device if accelerator.num_processes > 1 else choose_device(recipe.device)


@contextmanager
def fitting_in_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise InputError(
            "The GPU is out of memory. Leave out --fast, or add --set micro_batch_size=2. Neither changes the result."
        ) from None
