"""Our checkpoint layout: safetensors and JSON. docs/checkpoints.md describes it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt
from torch import Tensor

from anchor_align_ros.errors import CheckpointError
from anchor_align_ros.model.checkpoint import (
    WEIGHTS_FILE,
    Checkpoint,
    DirectionConvention,
    build_model,
    check_sizes,
    read_scene,
    write_scene,
)
from anchor_align_ros.model.config import ModelConfig
from anchor_align_ros.model.files import read_json, read_safetensors
from anchor_align_ros.model.statistics import read_statistics, write_statistics
from anchor_align_ros.model.tokenizer import ChatTokenizer, PromptTokenizer
from anchor_align_ros.model.vlm_tokenizer import CHAT_FORMATS, VlmTokenizer
from anchor_align_ros.robot.profile import StoredProfile

FORMAT_VERSION = 1
DESCRIPTION_FILE, TRAINED_FILE = "checkpoint.json", "trained.safetensors"
LORA_A, LORA_B = ".lora_A", ".lora_B"


class Adapters(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    rank: PositiveInt
    alpha: PositiveFloat
    on_base: bool  # whether the weights under them are the base VLM's


class Description(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1]
    model: ModelConfig
    system_turn: str | None
    profile: StoredProfile | None
    direction: DirectionConvention | None
    adapters: Adapters | None
    training: dict[str, Any] | None


def read_description(folder: Path) -> Description:
    path = folder / DESCRIPTION_FILE
    if (version := read_json(path, dict[str, Any]).get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise CheckpointError(f"{path} has format version {version!r}. Update anchor_align_ros.")
    return read_json(path, Description)


def load_own(folder: Path, statistics_key: str | None = None, benchmark: str | None = None) -> Checkpoint:
    """With any adapters merged."""
    checkpoint, adapters, factors = load_unmerged(folder, statistics_key, benchmark)
    if adapters:
        for name in [name.removesuffix(LORA_A) for name in factors if name.endswith(LORA_A)]:
            weight = checkpoint.model.get_parameter(f"{name}.weight")
            # In float32: bfloat16 would round away the smaller updates.
            weight.data = weight.data.float().addmm(
                factors[name + LORA_B].float(), factors[name + LORA_A].float(), alpha=adapters.alpha / adapters.rank
            )
    return checkpoint


def load_unmerged(
    folder: Path, statistics_key: str | None = None, benchmark: str | None = None
) -> tuple[Checkpoint, Adapters | None, dict[str, Tensor]]:
    """The checkpoint without its adapters, and their settings and factors."""
    about = read_description(folder)
    key, statistics = read_statistics(folder, statistics_key, benchmark)
    check_sizes(folder, about.model, statistics, about.profile)
    tokenizer = _read_tokenizer(folder, about)
    tensors = read_safetensors(folder / WEIGHTS_FILE)
    if about.adapters or (folder / TRAINED_FILE).exists():
        tensors |= read_safetensors(folder / TRAINED_FILE)
    factors = _take_factors(tensors, about.adapters.rank, folder) if about.adapters else {}
    model = build_model(about.model, tensors, folder, DESCRIPTION_FILE)
    checkpoint = Checkpoint(
        model, tokenizer, statistics, key, about.profile, about.direction, about.training, read_scene(folder)
    )
    return checkpoint, about.adapters, factors


def _read_tokenizer(folder: Path, about: Description) -> PromptTokenizer:
    if (vlm := about.model.vlm) is None:
        return ChatTokenizer.from_folder(folder, about.model.language.vocabulary, about.system_turn)
    if vlm.kind not in CHAT_FORMATS:
        raise CheckpointError(f"{folder} has a backbone of the unknown kind {vlm.kind!r}. Update anchor_align_ros.")
    return VlmTokenizer(folder, vlm.kind)


def _take_factors(tensors: dict[str, Tensor], rank: int, folder: Path) -> dict[str, Tensor]:
    """A factor that fits no weight is left in `tensors`, where it is reported."""
    factors: dict[str, Tensor] = {}
    for name in [name.removesuffix(".weight") for name, weight in tensors.items() if weight.ndim == 2]:
        if (weight := tensors.get(f"{name}.weight")) is None:
            continue
        shapes = {name + LORA_A: (rank, weight.shape[1]), name + LORA_B: (len(weight), rank)}
        if all(key in tensors and tensors[key].shape == shape for key, shape in shapes.items()):
            factors |= {key: tensors.pop(key) for key in shapes}
    if not factors:
        raise CheckpointError(f"{folder / TRAINED_FILE} holds no adapters of rank {rank}. Copy the checkpoint again.")
    return factors


def write_description(folder: Path, checkpoint: Checkpoint, adapters: Adapters | None = None) -> None:
    """Every file but the weights."""
    checkpoint.tokenizer.save(folder)
    write_scene(folder, checkpoint.scene)
    write_statistics(folder, checkpoint.statistics_key, checkpoint.statistics)
    about = Description(
        format_version=1,
        model=checkpoint.model.config,
        system_turn=checkpoint.tokenizer.system_turn,
        profile=checkpoint.profile,
        direction=checkpoint.direction,
        adapters=adapters,
        training=checkpoint.training,
    )
    (folder / DESCRIPTION_FILE).write_text(json.dumps(about.model_dump(mode="json"), indent=1) + "\n")


def narrowed(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """On the CPU, and in bfloat16 wherever that loses nothing."""
    pairs = ((name, tensor.detach().cpu()) for name, tensor in tensors.items())
    return {name: half if (half := wide.bfloat16()).to(wide.dtype).equal(wide) else wide for name, wide in pairs}
