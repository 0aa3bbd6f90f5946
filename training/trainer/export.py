"""Merges a checkpoint's adapters, and writes it in our layout or the authors'."""

from pathlib import Path

from anchor_align_ros.errors import InputError
from anchor_align_ros.model.checkpoint import WEIGHTS_FILE
from anchor_align_ros.model.files import write_safetensors
from anchor_align_ros.model.loading import checkpoint_folder, load_checkpoint
from anchor_align_ros.model.own_layout import narrowed, write_description
from anchor_align_ros.model.released_export import check_exportable, write_released
from training.files import whole_folder


def export_checkpoint(name: str, out: Path, for_authors: bool, halve: bool, statistics_key: str | None) -> Path:
    """Gives the folder that it read."""
    out = out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists. Name a new folder for --out.")
    source = checkpoint_folder(name)
    checkpoint = load_checkpoint(source, statistics_key)
    if for_authors:
        check_exportable(checkpoint)
    tensors = checkpoint.model.state_dict()
    tensors = {name: tensor.bfloat16() for name, tensor in tensors.items()} if halve else narrowed(tensors)
    with whole_folder(out) as staging:
        if for_authors:
            write_released(staging, checkpoint, tensors)
        else:
            write_description(staging, checkpoint)
            write_safetensors(staging / WEIGHTS_FILE, tensors)
    return source
