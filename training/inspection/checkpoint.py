"""Describes and checks a checkpoint."""

from pathlib import Path
from typing import Any

from anchor_align_ros.model.loading import checkpoint_folder, is_own_layout, load_checkpoint
from anchor_align_ros.model.own_layout import read_description
from anchor_align_ros.model.statistics import statistics_keys
from training.files import printable


def describe_checkpoint(name: str | Path) -> dict[str, Any]:
    """It loads all of it, as a policy would."""
    folder = checkpoint_folder(name)
    keys = statistics_keys(folder)
    checkpoint = load_checkpoint(folder, keys[0])
    adapters = read_description(folder).adapters if is_own_layout(folder) else None
    tensors, config = checkpoint.model.state_dict(), checkpoint.model.config
    broken = [name for name, tensor in tensors.items() if not tensor.isfinite().all()]
    return {
        "kind": "checkpoint",
        "folder": str(folder),
        "layout": "ours" if is_own_layout(folder) else "authors",
        "adapters": adapters and adapters.model_dump(),
        "parameters": sum(tensor.numel() for tensor in tensors.values()),
        "profile": checkpoint.profile and checkpoint.profile.name,
        "cameras": list(checkpoint.cameras),
        **{size: getattr(config, size) for size in ("image_px", "state_size", "action_size", "chunk_steps")},
        "statistics_keys": keys,
        "direction": checkpoint.direction and checkpoint.direction.model_dump(),
        "training": checkpoint.training,
        "failures": [f"{len(broken)} tensors hold NaN or infinite values, such as {broken[0]}."] if broken else [],
    }


def format_checkpoint(report: dict[str, Any]) -> str:
    adapters, direction, training = report["adapters"], report["direction"], report["training"]
    layout = "our" if report["layout"] == "ours" else "the authors'"
    lines = [
        f"{report['folder']}: {report['parameters'] / 1e6:.1f} M parameters in {layout} layout"
        + (f", with unmerged adapters of rank {adapters['rank']}" if adapters else ""),
        f"Profile: {report['profile'] or 'none'}. Statistics: {', '.join(report['statistics_keys'])}",
        f"From {', '.join(report['cameras'])} at {report['image_px']} px and {report['state_size']} state values "
        f"to {report['chunk_steps']} actions of {report['action_size']}",
    ]
    if direction:
        lines.append(f"Words for +x, -x, +y, -y, +z, -z: {', '.join(direction['words'])}, at the last prompt token")
    if training:
        recipe, data = training["recipe"], training["data"]
        lines += [
            f"Trained by {recipe['method']} from {recipe['start']}, for {training['step']} steps of "
            f"{training['effective_batch_size']} samples. Teacher: {training['teacher']['weights'] or 'none'}",
            f"Data: {data['training_episodes']} episodes, fingerprint {data['fingerprint'][:16]}",
        ]
    return "\n".join(map(printable, lines + [f"error: {failure}" for failure in report["failures"]]))
