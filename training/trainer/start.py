"""The weights that a run starts from, and those of its teacher."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import Tensor

from anchor_align_ros.errors import CheckpointError, InputError
from anchor_align_ros.model.base_vlm import PRISMATIC_REPOSITORY, find_prismatic, load_prismatic
from anchor_align_ros.model.checkpoint import Checkpoint, DirectionConvention
from anchor_align_ros.model.config import FlowConfig, ModelConfig
from anchor_align_ros.model.interfaces import Backbone
from anchor_align_ros.model.loading import ALL_FILES, checkpoint_folder, is_own_layout, load_checkpoint
from anchor_align_ros.model.own_layout import Adapters, load_unmerged, read_description
from anchor_align_ros.model.statistics import statistics_keys
from anchor_align_ros.model.tokenizer import PromptTokenizer
from anchor_align_ros.model.transformers_base import VLM_FILES, is_transformers_vlm, load_transformers_vlm
from anchor_align_ros.model.vla import AnchorAlignModel
from anchor_align_ros.robot.directions import DIRECTION_WORDS
from training.trainer.corpus import Corpus
from training.trainer.recipe import BASE, SCRATCH, Recipe
from training.trainer.scratch import initialise, small_model

_START_FILES = (*ALL_FILES, *VLM_FILES)
DIRECTION = DirectionConvention(words=DIRECTION_WORDS, labels="real_motion", read_out="last_prompt_token")


@dataclass(frozen=True)
class Start:
    config: ModelConfig
    tokenizer: PromptTokenizer
    tensors: dict[str, Tensor]  # whatever they lack starts afresh
    base: str | None  # the VLM that it descends from
    is_base: bool = False  # whether the backbone under `factors` is still that VLM's
    factors: dict[str, Tensor] = field(default_factory=dict)  # adapters to go on with


def open_start(recipe: Recipe, corpus: Corpus) -> Start:
    if recipe.start == SCRATCH:
        assert recipe.model is not None
        return Start(*small_model(recipe.model, corpus), tensors={}, base=None)
    if recipe.start == BASE:
        return _open_base(recipe.base or PRISMATIC_REPOSITORY, recipe.image_px)
    if find_prismatic(recipe.start) or is_transformers_vlm(folder := checkpoint_folder(recipe.start, _START_FILES)):
        if recipe.base not in (None, recipe.start):
            raise InputError(f"The start {recipe.start} is a base VLM itself. Leave out the setting base.")
        return _open_base(recipe.start, recipe.image_px)
    # Going on with its adapters keeps the base under them, so no second copy is needed.
    if recipe.has_adapters and recipe.anchor_to == "base" and recipe.base is None and is_own_layout(folder):
        wanted = Adapters(rank=recipe.lora_rank, alpha=recipe.lora_alpha, on_base=True)
        if read_description(folder).adapters == wanted:
            return open_unmerged(folder)
    start = _from_checkpoint(_load_weights(folder))
    return replace(start, base=recipe.base or start.base)


def open_unmerged(folder: Path) -> Start:
    checkpoint, adapters, factors = load_unmerged(folder)
    return replace(_from_checkpoint(checkpoint), is_base=bool(adapters and adapters.on_base), factors=factors)


def _load_weights(folder: Path) -> Checkpoint:
    """A run computes its own statistics, so any of the checkpoint's will do."""
    return load_checkpoint(folder, statistics_keys(folder)[0])


def _from_checkpoint(checkpoint: Checkpoint) -> Start:
    base = (checkpoint.training or {}).get("base", PRISMATIC_REPOSITORY)
    return Start(checkpoint.model.config, checkpoint.tokenizer, checkpoint.model.state_dict(), base)


def _open_base(name: str, image_px: int | None) -> Start:
    """A Prismatic VLM, one from transformers, or the backbone of any checkpoint."""
    recorded = str(Path(name).expanduser().resolve()) if Path(name).expanduser().is_dir() else name
    if (path := find_prismatic(name)) or is_transformers_vlm(folder := checkpoint_folder(name, _START_FILES)):
        vlm = load_prismatic(path) if path else load_transformers_vlm(folder, image_px)
        return Start(vlm.config, vlm.tokenizer, vlm.tensors, recorded, is_base=True)
    start = _from_checkpoint(_load_weights(folder))
    backbone = {key: tensor for key, tensor in start.tensors.items() if key.startswith("backbone.")}
    return replace(start, tensors=backbone, base=recorded, is_base=True)


def make_student(start: Start, recipe: Recipe, corpus: Corpus, say: Callable[[str], None]) -> Checkpoint:
    """Sized for the data, whose own statistics replace any that the start had."""
    profile = corpus.profile
    if recipe.image_px not in (None, start.config.image_px):
        raise InputError(f"{recipe.start} takes images of {start.config.image_px} px only. Leave out image_px.")
    config = replace(
        start.config,
        cameras=len(profile.cameras),
        chunk_steps=recipe.chunk_steps,
        action_size=len(profile.action.channels),
        state_size=len(profile.state.channels),
        align_projector=recipe.aligns,
        flow=FlowConfig(**recipe.flow.model_dump()) if recipe.flow else start.config.flow,
    )
    tensors = start.tensors
    if _head_sizes(config) != _head_sizes(start.config) and any(name.startswith("head.") for name in tensors):
        say("The head is not the start's, so it starts afresh.")
        tensors = {name: tensor for name, tensor in tensors.items() if not name.startswith("head.")}
    torch.manual_seed(recipe.seed)
    model = AnchorAlignModel(config, AnchorAlignModel.without_weights(config).backbone if start.tensors else None)
    wanted = model.state_dict()
    layer_of = {name: name.rpartition(".")[0] for name in wanted if name in tensors}
    if misfits := {layer for name, layer in layer_of.items() if start.tensors[name].shape != wanted[name].shape}:
        say(f"The data's state or action size is not the start's, so these start afresh: {', '.join(sorted(misfits))}.")
    kept = {name: start.tensors[name] for name, layer in layer_of.items() if layer not in misfits}
    model.load_state_dict(kept, strict=False, assign=True)
    if not start.tensors:
        initialise(model)
    direction = DIRECTION if recipe.aligns else None
    return Checkpoint(model, start.tokenizer, corpus.statistics, corpus.name, profile, direction)


def _head_sizes(config: ModelConfig) -> tuple[int, ...] | None:
    return (config.flow.width, config.flow.depth, config.flow.heads, config.chunk_steps) if config.flow else None


def teacher_of(start: Start, recipe: Recipe) -> str | None:
    """Whom drift is measured from: "base" or "start". Only the anchor loss is worth a second copy of the weights."""
    if recipe.start == SCRATCH or not (recipe.anchors or recipe.has_adapters):
        return None
    if start.is_base or (recipe.anchors and recipe.anchor_to == "base"):
        return "base"
    return "start"


def load_teacher(teacher: str, start: Start, recipe: Recipe, corpus: Corpus) -> Backbone:
    """A copy of its own, for a student that does not hold it."""
    if teacher == "base" and start.base is None:
        raise InputError(f"{recipe.start} was trained from scratch, so it has no base. Add --set anchor_to=start.")
    if teacher == "start":
        return _backbone_of(open_start(recipe, corpus), start.config)
    return load_base_backbone(
        start.base or "",
        start.config,
        recipe.start,
        "--set base=..., or anchor to it as it is with --set anchor_to=start",
    )


def load_base_backbone(name: str, config: ModelConfig, owner: str, option: str = "--base") -> Backbone:
    source = _open_base(name, config.image_px)
    if any(getattr(source.config, size) != getattr(config, size) for size in ("towers", "language", "image_px")):
        raise CheckpointError(f"The base {name} has other sizes than {owner}. Name its own base with {option}.")
    return _backbone_of(source, config)


def _backbone_of(source: Start, config: ModelConfig) -> Backbone:
    backbone = AnchorAlignModel.without_weights(config).backbone
    # Attention is causal, so the queries do not reach the states that are compared.
    tensors = source.tensors | {"backbone.action_queries.weight": torch.zeros(backbone.action_queries.weight.shape)}
    backbone.load_state_dict({name: tensors[f"backbone.{name}"] for name in backbone.state_dict()}, assign=True)
    return backbone
