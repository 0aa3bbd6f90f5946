"""Translates the authors' tensor names and shapes into ours."""

import re
from pathlib import Path

import torch
from torch import Tensor

from anchor_align_ros.errors import CheckpointError
from anchor_align_ros.model.config import ModelConfig
from anchor_align_ros.model.files import read_pickled_tensors, read_safetensors
from anchor_align_ros.model.vla import AnchorAlignModel

# Applied in order, each to the result of the last.
_RENAMES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"^vision_backbone\.featurizer\.", "backbone.towers.0."),
        (r"^vision_backbone\.fused_featurizer\.", "backbone.towers.1."),
        (r"^language_model\.model\.", "backbone.language."),
        (r"^(projector|action_queries)\.", r"backbone.\1."),
        (r"\.(self_)?attn\.", "."),
        (r"\.patch_embed\.proj\.", ".patch_embed."),
        (r"\.ls([12])\.scale_factor", r".scale\1"),
        (r"\.mlp\.gate_proj\.", ".gate.0."),
        (r"\.mlp\.(up|down)_proj\.", r".\1_proj."),
        (r"(mlp|projector)\.fc1\.", r"\1.0."),
        (r"(mlp|projector)\.fc2\.", r"\1.2."),
        (r"projector\.fc3\.", "projector.4."),
        (r"^action_head\.model\.layer_norm1\.", "head.start.norm."),
        (r"^action_head\.model\.fc1\.", "head.start.fc."),
        (r"^action_head\.model\.layer_norm2\.", "head.output.0."),
        (r"^action_head\.model\.fc2\.", "head.output.1."),
        (r"^action_head\.model\.mlp_resnet_blocks\.", "head.blocks."),
        (r"^(head\.blocks\.\d+\.[kv])_", r"\1."),
        (r"^align_dir_proj\.", "align_projector."),
    ]
]


def read_released_tensors(folder: Path) -> dict[str, Tensor]:
    """Every tensor of the checkpoint, under our names. LoRA is already merged, so lora_adapter/ stays shut."""
    tensors: dict[str, Tensor] = {}
    for component in ("action_head", "proprio_projector", "align_dir_proj"):
        paths = sorted(folder.glob(f"{component}*checkpoint*"))
        if len(paths) > 1:
            names = ", ".join(path.name for path in paths)
            raise CheckpointError(f"{folder} has several {component} files ({names}). Keep only one there.")
        if paths or component != "align_dir_proj":
            path = paths[0] if paths else folder / f"{component}--<step>_checkpoint.pt"
            tensors |= {f"{component}.{name}": tensor for name, tensor in read_pickled_tensors(path).items()}
    tensors |= read_safetensors(folder / "model.safetensors")
    return {_rename(name): tensor for name, tensor in tensors.items()}


def _rename(name: str) -> str:
    for pattern, replacement in _RENAMES:
        name = pattern.sub(replacement, name)
    return name


def build_released_model(config: ModelConfig, tensors: dict[str, Tensor], folder: Path) -> AnchorAlignModel:
    """Fills a model with `tensors`, which must match it exactly, but for those with no effect on actions."""
    last_blocks = "|".join(rf"{index}\.blocks\.{tower.depth}" for index, tower in enumerate(config.towers))
    unused = re.compile(rf"towers\.({last_blocks}|\d\.norm|\d\.attn_pool)\.|\.film_gen\.|\.lm_head\.")
    tensors = {name: tensor for name, tensor in tensors.items() if not unused.search(name)}
    for name in list(tensors):
        if name.endswith(".patch_embed.weight"):
            tensors[name] = tensors[name].flatten(1)
        elif name.endswith(".cls_token") and (registers := name.replace("cls_", "reg_")) in tensors:
            prefix = torch.cat([tensors.pop(name), tensors.pop(registers)], dim=1)
            tensors[name.replace("cls_token", "prefix")] = prefix

    model = AnchorAlignModel.without_weights(config)
    expected = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
    found = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    if wrong := [name for name in expected | found if expected.get(name) != found.get(name)]:
        raise CheckpointError(
            f"The weights in {folder} do not fit its config.json: {wrong[0]} is {found.get(wrong[0], 'absent')} "
            f"and should be {expected.get(wrong[0], 'absent')} ({len(wrong)} tensors differ). "
            "Check that all its files come from one training run."
        )
    model.load_state_dict(tensors, assign=True)
    return model
