"""Loads a checkpoint folder in the layout that the authors release."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt
from torch import Tensor

from anchor_align_ros.errors import CheckpointError
from anchor_align_ros.model.checkpoint import (
    Checkpoint,
    DirectionConvention,
    build_model,
    camera_names,
    check_sizes,
    read_scene,
)
from anchor_align_ros.model.config import DINOV2, SIGLIP, LanguageConfig, ModelConfig, Rgb, TowerConfig
from anchor_align_ros.model.files import read_json
from anchor_align_ros.model.released_weights import read_released_tensors, used_tensors
from anchor_align_ros.model.statistics import read_statistics
from anchor_align_ros.model.tokenizer import ChatTokenizer
from anchor_align_ros.robot.profile import StoredProfile
from anchor_align_ros.robot.profile_files import load_profile

SUPPLEMENT_FILE = "anchor_align.json"
TIMM_MODEL_IDS = ("vit_large_patch14_reg4_dinov2.lvd142m", "vit_so400m_patch14_siglip_224")


class _TextConfig(BaseModel):
    model_type: Literal["qwen2"]
    hidden_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt
    intermediate_size: PositiveInt
    vocab_size: PositiveInt
    rope_theta: PositiveFloat
    rms_norm_eps: PositiveFloat


class _TowerSize(BaseModel):
    embed_dim: PositiveInt
    depth: PositiveInt
    num_heads: PositiveInt


class _Config(BaseModel):
    """config.json. Its norm_stats are left over from pretraining, and must not be used."""

    text_config: _TextConfig
    timm_model_ids: tuple[Literal["vit_large_patch14_reg4_dinov2.lvd142m"], Literal["vit_so400m_patch14_siglip_224"]]
    timm_model_kwargs: tuple[_TowerSize | None, _TowerSize | None] = (None, None)


class _PixelScale(BaseModel):
    mean: Rgb
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat]


class _Preprocessor(BaseModel):
    """preprocessor_config.json. Training used these rounded values, not the `means` and `stds` beside them."""

    tvf_normalize_params: tuple[_PixelScale, _PixelScale]


_TRANSPOSED = ("right", "left", "forward", "backward", "up", "down")
_RELEASED_WORDS = {f"libero_{suite}": _TRANSPOSED for suite in ("spatial", "object", "goal")}
_RELEASED_WORDS["libero_10"] = ("forward", "backward", "left", "right", "up", "down")


class Supplement(BaseModel):
    """anchor_align.json: what the authors' layout has no place for."""

    model_config = ConfigDict(extra="forbid")

    format_version: Literal[1]
    chunk_steps: int = Field(default=8, gt=0, le=1024)
    profile: StoredProfile | None = None
    direction: DirectionConvention | None = None
    training: dict[str, Any] | None = None


def load_released(folder: Path, statistics_key: str | None = None, benchmark: str | None = None) -> Checkpoint:
    # Small files first, so that most mistakes are reported before gigabytes are read.
    if not (folder / "model.safetensors").exists() and (inner := sorted(folder.glob("*/model.safetensors"))):
        choices = ", ".join(str(path.parent) for path in inner)
        raise CheckpointError(f"{folder} is not a checkpoint itself. Name one inside it: {choices}.")
    stored_config = read_json(folder / "config.json", _Config)
    preprocessor = read_json(folder / "preprocessor_config.json", _Preprocessor)
    key, statistics = read_statistics(folder, statistics_key, benchmark)
    supplement = Supplement(format_version=1)
    if (folder / SUPPLEMENT_FILE).exists():
        supplement = read_json(folder / SUPPLEMENT_FILE, Supplement)
    profile = supplement.profile or (load_profile("libero") if key.startswith("libero") else None)
    tokenizer = ChatTokenizer.from_folder(folder, stored_config.text_config.vocab_size)

    tensors = read_released_tensors(folder)
    config = ModelConfig(
        towers=_towers(stored_config, preprocessor),
        language=_language(stored_config.text_config),
        cameras=len(camera_names(profile)),
        action_queries=_size(tensors, "backbone.action_queries.weight", 0, folder),
        head="improved" if "head.blocks.0.k.task.weight" in tensors else "original",
        chunk_steps=supplement.chunk_steps,
        action_size=_size(tensors, "head.output.1.weight", 0, folder),
        state_size=_size(tensors, "proprio_projector.0.weight", -1, folder),
        align_projector="align_projector.weight" in tensors,
    )
    check_sizes(folder, config, statistics, profile)
    model = build_model(config, used_tensors(config, tensors), folder, "config.json")
    direction = supplement.direction or (_released_direction(key) if config.align_projector else None)
    return Checkpoint(model, tokenizer, statistics, key, profile, direction, supplement.training, read_scene(folder))


def _released_direction(statistics_key: str) -> DirectionConvention | None:
    """The releases do not record it. They are read where the authors' own diagnostic reads them."""
    if (words := _RELEASED_WORDS.get(statistics_key.removesuffix("_no_noops"))) is None:
        return None
    return DirectionConvention(words=words, labels="normalised_actions", read_out="second_to_last_prompt_token")


def _towers(config: _Config, preprocessor: _Preprocessor) -> tuple[TowerConfig, ...]:
    towers = []
    for tower, size, scale in zip(
        (DINOV2, SIGLIP), config.timm_model_kwargs, preprocessor.tvf_normalize_params, strict=True
    ):
        if size is not None:
            mlp_width = size.embed_dim * tower.mlp_width // tower.width
            tower = replace(
                tower, width=size.embed_dim, depth=size.depth - 1, heads=size.num_heads, mlp_width=mlp_width
            )
        towers.append(replace(tower, pixel_mean=scale.mean, pixel_std=scale.std))
    return tuple(towers)


def _language(text: _TextConfig) -> LanguageConfig:
    return LanguageConfig(
        width=text.hidden_size,
        depth=text.num_hidden_layers,
        heads=text.num_attention_heads,
        key_value_heads=text.num_key_value_heads,
        mlp_width=text.intermediate_size,
        vocabulary=text.vocab_size,
        rope_base=text.rope_theta,
        norm_epsilon=text.rms_norm_eps,
    )


def _size(tensors: dict[str, Tensor], name: str, axis: int, folder: Path) -> int:
    if name not in tensors:
        raise CheckpointError(f"The weights in {folder} lack {name}. Use a fine-tuned Anchor-Align checkpoint.")
    return tensors[name].shape[axis]
