"""Loads the Prismatic VLM that fine-tuning starts from, and that the anchor loss holds the policy to."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from anchor_align_ros.errors import CheckpointError
from anchor_align_ros.model.checkpoint import WEIGHTS_FILE, check_shapes
from anchor_align_ros.model.config import DINOV2, SIGLIP, LanguageConfig, ModelConfig, TowerConfig
from anchor_align_ros.model.files import read_pickle, read_safetensors
from anchor_align_ros.model.hub import find_checkpoint
from anchor_align_ros.model.released_weights import our_name, used_tensors
from anchor_align_ros.model.tokenizer import ChatTokenizer, PromptTokenizer
from anchor_align_ros.model.vla import AnchorAlignModel

PRISMATIC_REPOSITORY = "Stanford-ILIAD/prism-qwen25-extra-dinosiglip-224px-0_5b"
PRISMATIC_FILE = "step-020792-epoch-01-loss=0.5268.pt"
# Prismatic saves only what it trained, so its frozen towers and its tokenizer come from their makers.
TOWER_REPOSITORIES = {
    "dino_featurizer": "timm/vit_large_patch14_reg4_dinov2.lvd142m",
    "siglip_featurizer": "timm/vit_so400m_patch14_siglip_224.webli",
}
TOKENIZER_REPOSITORY = "Qwen/Qwen2.5-0.5B"
_RELEASED_PREFIXES = {
    "vision_backbone.dino_featurizer.": "vision_backbone.featurizer.",
    "vision_backbone.siglip_featurizer.": "vision_backbone.fused_featurizer.",
    "llm_backbone.llm.": "language_model.",
    "projector.projector.": "projector.",
}


@dataclass(frozen=True)
class BaseVlm:
    config: ModelConfig
    tensors: dict[str, Tensor]  # the backbone's, under their names in a whole model
    tokenizer: PromptTokenizer


def find_prismatic(name: str) -> Path | None:
    """The weights' file, if the name is the Prismatic base model's or that of a folder like its own."""
    if name == PRISMATIC_REPOSITORY and not Path(name).is_dir():
        return find_checkpoint(f"{name}/checkpoints", [PRISMATIC_FILE], PRISMATIC_FILE) / PRISMATIC_FILE
    return max(Path(name).expanduser().glob("checkpoints/*.pt"), default=None)


def load_prismatic(path: Path) -> BaseVlm:
    found = {}
    for name, tensor in _parts(path).items():
        for theirs, released in _RELEASED_PREFIXES.items():
            name = name.replace(theirs, released)
        found[our_name(name.replace(".gamma", ".scale_factor"))] = tensor
    try:
        config = ModelConfig(towers=(_tower(found, 0, DINOV2), _tower(found, 1, SIGLIP)), language=_language(found))
    except KeyError as error:
        raise CheckpointError(f"{path} is not a Prismatic VLM of DINOv2, SigLIP and Qwen: it lacks {error}.") from None
    tensors = used_tensors(config, found)
    for name in [name for name in tensors if name.endswith(".pos_embed")]:
        tensors[name] = resampled_positions(tensors[name], config.image_px // DINOV2.patch_px)
    tensors["backbone.action_queries.weight"] = torch.zeros(config.action_queries, config.language.width)
    check_shapes(
        AnchorAlignModel.without_weights(config).backbone.state_dict(prefix="backbone."), tensors, path, "architecture"
    )

    folder = path.parents[1]
    if not (folder / "vocab.json").exists():
        files = ["vocab.json", "merges.txt", "tokenizer_config.json"]
        folder = find_checkpoint(TOKENIZER_REPOSITORY, files, files[0])
    return BaseVlm(config, tensors, ChatTokenizer.from_folder(folder, config.language.vocabulary))


def resampled_positions(table: Tensor, side: int) -> Tensor:
    """DINOv2 was trained at 518 px. This is how timm fits its (1, patches, width) table to another size."""
    if (stored_side := math.isqrt(table.shape[1])) == side:
        return table
    grid = table.float().unflatten(1, (stored_side, stored_side)).permute(0, 3, 1, 2)
    grid = F.interpolate(grid, size=(side, side), mode="bicubic", antialias=True)
    return grid.flatten(2).mT.contiguous().to(table.dtype)


def _parts(path: Path) -> dict[str, Tensor]:
    stored: Any = read_pickle(path)
    parts = stored.get("model") if isinstance(stored, dict) else None
    if not isinstance(parts, dict) or not {"projector", "llm_backbone"} <= parts.keys():
        raise CheckpointError(f"{path} is not a Prismatic VLM: it has no model with a projector and an llm_backbone.")
    if "vision_backbone" not in parts:
        for tower, repository in TOWER_REPOSITORIES.items():
            folder = find_checkpoint(repository, [WEIGHTS_FILE])
            parts[f"vision_backbone.{tower}"] = read_safetensors(folder / WEIGHTS_FILE)
    return {f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}


def _depth(tensors: dict[str, Tensor], prefix: str) -> int:
    return len({name.removeprefix(prefix).partition(".")[0] for name in tensors if name.startswith(prefix)})


def _tower(tensors: dict[str, Tensor], index: int, kind: TowerConfig) -> TowerConfig:
    blocks = f"backbone.towers.{index}.blocks."
    mlp_width, width = tensors[f"{blocks}0.mlp.0.weight"].shape
    return replace(kind, width=width, mlp_width=mlp_width, depth=_depth(tensors, blocks) - 1)


def _language(tensors: dict[str, Tensor]) -> LanguageConfig:
    layers, kind = "backbone.language.layers.", LanguageConfig()
    vocabulary, width = tensors["backbone.language.embed_tokens.weight"].shape
    heads = width * kind.key_value_heads // len(tensors[f"{layers}0.k_proj.weight"])
    mlp_width = len(tensors[f"{layers}0.up_proj.weight"])
    return replace(
        kind, width=width, depth=_depth(tensors, layers), heads=heads, mlp_width=mlp_width, vocabulary=vocabulary
    )
