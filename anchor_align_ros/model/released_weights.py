"""Translates the authors' tensor names and shapes into ours, and the names back."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from anchor_align_ros.errors import CheckpointError
from anchor_align_ros.model.config import ModelConfig
from anchor_align_ros.model.files import read_pickled_tensors, read_safetensors

COMPONENTS = ("action_head", "proprio_projector", "align_dir_proj")  # each has a file of its own
# Where it applies, the authors' text and ours. They apply in order, and in reverse for the way back.
_RENAMES = [
    ("^", "vision_backbone.featurizer.", "backbone.towers.0."),
    ("^", "vision_backbone.fused_featurizer.", "backbone.towers.1."),
    ("^", "language_model.model.", "backbone.language."),
    ("^", "projector.", "backbone.projector."),
    ("^", "action_queries.", "backbone.action_queries."),
    ("^", "align_dir_proj.", "align_projector."),
    ("^", "action_head.model.layer_norm1.", "head.start.norm."),
    ("^", "action_head.model.fc1.", "head.start.fc."),
    ("^", "action_head.model.layer_norm2.", "head.output.0."),
    ("^", "action_head.model.fc2.", "head.output.1."),
    ("^", "action_head.model.mlp_resnet_blocks.", "head.blocks."),
    *((r"^head\.blocks\.\d+\.", f"{part}_", f"{part}.") for part in "kv"),
    *((r"^backbone\.towers\.\d\.blocks\.\d+\.", f"attn.{part}.", f"{part}.") for part in ("qkv", "proj")),
    *((r"\.blocks\.\d+\.", f"ls{number}.scale_factor", f"scale{number}") for number in "12"),
    (r"\.", "patch_embed.proj.", "patch_embed."),
    *((r"\.layers\.\d+\.", f"self_attn.{part}_proj.", f"{part}_proj.") for part in "qkvo"),
    *((r"\.layers\.\d+\.", f"mlp.{part}_proj.", f"{part}_proj.") for part in ("up", "down")),
    (r"\.layers\.\d+\.", "mlp.gate_proj.", "gate.0."),
    *((r"(?:mlp|projector)\.", f"fc{index + 1}.", f"{2 * index}.") for index in range(3)),
]


def _rules(renames: Iterable[tuple[str, str, str]]) -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(f"({where}){re.escape(old)}"), rf"\g<1>{new}") for where, old, new in renames]


_TO_OURS = _rules(_RENAMES)
_TO_THEIRS = _rules((where, ours, theirs) for where, theirs, ours in reversed(_RENAMES))


def _renamed(rules: list[tuple[re.Pattern[str], str]], name: str) -> str:
    for pattern, replacement in rules:
        name = pattern.sub(replacement, name)
    return name


our_name, released_name = partial(_renamed, _TO_OURS), partial(_renamed, _TO_THEIRS)


def read_released_tensors(folder: Path) -> dict[str, Tensor]:
    """Every tensor of the checkpoint, under our names. LoRA is already merged, so lora_adapter/ stays shut."""
    tensors: dict[str, Tensor] = {}
    for component in COMPONENTS:
        paths = sorted(folder.glob(f"{component}*checkpoint*"))
        if len(paths) > 1:
            names = ", ".join(path.name for path in paths)
            raise CheckpointError(f"{folder} has several {component} files ({names}). Keep only one there.")
        if paths or component != "align_dir_proj":
            path = paths[0] if paths else folder / f"{component}--<step>_checkpoint.pt"
            tensors |= {f"{component}.{name}": tensor for name, tensor in read_pickled_tensors(path).items()}
    tensors |= read_safetensors(folder / "model.safetensors")
    return {our_name(name): tensor for name, tensor in tensors.items()}


def used_tensors(config: ModelConfig, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """In our shapes, and without those that have no effect on actions."""
    last_blocks = "|".join(rf"{index}\.blocks\.{tower.depth}" for index, tower in enumerate(config.towers))
    unused = re.compile(rf"towers\.({last_blocks}|\d\.norm|\d\.attn_pool)\.|\.film_gen\.|\.lm_head\.")
    tensors = {name: tensor for name, tensor in tensors.items() if not unused.search(name)}
    for name in list(tensors):
        if name.endswith(".patch_embed.weight"):
            tensors[name] = tensors[name].flatten(1)
        elif name.endswith(".cls_token") and (registers := name.replace("cls_", "reg_")) in tensors:
            prefix = torch.cat([tensors.pop(name), tensors.pop(registers)], dim=1)
            tensors[name.replace("cls_token", "prefix")] = prefix
    return tensors
