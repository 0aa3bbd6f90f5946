"""Loads a checkpoint folder in the layout that the authors release."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt
from torch import Tensor

from anchor_align_ros.errors import CheckpointError, validating
from anchor_align_ros.model.config import DINOV2, SIGLIP, LanguageConfig, ModelConfig, Rgb, TowerConfig
from anchor_align_ros.model.files import read_json
from anchor_align_ros.model.released_weights import build_released_model, read_released_tensors
from anchor_align_ros.model.statistics import Statistics, choose_statistics_key
from anchor_align_ros.model.tokenizer import ChatTokenizer
from anchor_align_ros.model.vla import AnchorAlignModel
from anchor_align_ros.robot.profile import Profile, StoredProfile
from anchor_align_ros.robot.profile_files import load_profile

# All that actions need, as patterns for a download.
NEEDED_FILES = (
    "config.json",
    "preprocessor_config.json",
    "dataset_statistics.json",
    "anchor_align.json",
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
    "model.safetensors",
    "action_head*checkpoint*",
    "proprio_projector*checkpoint*",
)
RELEASED_CAMERAS = ("primary", "wrist")


@dataclass(frozen=True)
class Checkpoint:
    model: AnchorAlignModel
    tokenizer: ChatTokenizer
    statistics: Statistics
    statistics_key: str
    profile: Profile | None  # None when nothing says what the actions mean

    @property
    def cameras(self) -> tuple[str, ...]:
        return _camera_names(self.profile)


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


class _Supplement(BaseModel):
    """anchor_align.json: what the authors' layout has no place for."""

    model_config = ConfigDict(extra="forbid")

    format_version: Literal[1]
    chunk_steps: int = Field(default=8, gt=0, le=1024)
    profile: StoredProfile | None = None


def load_released(folder: Path, statistics_key: str | None = None, benchmark: str | None = None) -> Checkpoint:
    # Small files first, so that most mistakes are reported before gigabytes are read.
    if not (folder / "model.safetensors").exists() and (inner := sorted(folder.glob("*/model.safetensors"))):
        choices = ", ".join(str(path.parent) for path in inner)
        raise CheckpointError(f"{folder} is not a checkpoint itself. Name one inside it: {choices}.")
    stored_config = read_json(folder / "config.json", _Config)
    preprocessor = read_json(folder / "preprocessor_config.json", _Preprocessor)
    key, statistics = _read_statistics(folder / "dataset_statistics.json", statistics_key, benchmark)
    supplement = _Supplement(format_version=1)
    if (folder / "anchor_align.json").exists():
        supplement = read_json(folder / "anchor_align.json", _Supplement)
    profile = supplement.profile or (load_profile("libero") if key.startswith("libero") else None)
    tokenizer = ChatTokenizer.from_folder(folder, stored_config.text_config.vocab_size)

    tensors = read_released_tensors(folder)
    config = ModelConfig(
        towers=_towers(stored_config, preprocessor),
        language=_language(stored_config.text_config),
        cameras=len(_camera_names(profile)),
        action_queries=_size(tensors, "backbone.action_queries.weight", 0, folder),
        head="improved" if "head.blocks.0.k.task.weight" in tensors else "original",
        chunk_steps=supplement.chunk_steps,
        action_size=_size(tensors, "head.output.1.weight", 0, folder),
        state_size=_size(tensors, "proprio_projector.0.weight", -1, folder),
        align_projector="align_projector.weight" in tensors,
    )
    _check_sizes(folder, config, statistics, profile)
    return Checkpoint(build_released_model(config, tensors, folder), tokenizer, statistics, key, profile)


def _camera_names(profile: Profile | None) -> tuple[str, ...]:
    return profile.camera_names if profile else RELEASED_CAMERAS


def _read_statistics(path: Path, wanted: str | None, benchmark: str | None) -> tuple[str, Statistics]:
    datasets = read_json(path, dict[str, Any])
    if not datasets:
        raise CheckpointError(f"{path} names no dataset. Copy it again from the training run.")
    key = choose_statistics_key(datasets, wanted, benchmark)
    with validating(f"{path}, {key}"):
        return key, Statistics.model_validate(datasets[key])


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


def _check_sizes(folder: Path, config: ModelConfig, statistics: Statistics, profile: Profile | None) -> None:
    language = config.language
    splits = [(part.width, part.heads) for part in config.towers]
    splits += [(language.width, language.heads), (language.heads, language.key_value_heads)]
    if any(whole % parts for whole, parts in splits):
        raise CheckpointError(f"{folder / 'config.json'} has a head count that does not divide evenly. Mend it.")
    in_weights = (config.state_size, config.action_size)
    claims = {"dataset_statistics.json": (len(statistics.proprio.q01), len(statistics.action.q01))}
    if profile is not None:
        claims[f"the profile {profile.name!r}"] = (len(profile.state.channels), len(profile.action.channels))
    for source, sizes in claims.items():
        if sizes != in_weights:
            raise CheckpointError(
                f"The weights in {folder} have state and action sizes {in_weights}, but {source} has {sizes}. "
                "Check that all its files come from one training run."
            )
