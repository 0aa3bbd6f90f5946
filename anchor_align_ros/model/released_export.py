"""Writes a checkpoint in the authors' layout, so that their evaluation and server load it."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from anchor_align_ros.errors import CheckpointError
from anchor_align_ros.model.checkpoint import WEIGHTS_FILE, Checkpoint, write_scene
from anchor_align_ros.model.config import DINOV2, SIGLIP, ModelConfig, TowerConfig
from anchor_align_ros.model.files import write_safetensors
from anchor_align_ros.model.released import SUPPLEMENT_FILE, TIMM_MODEL_IDS, Supplement
from anchor_align_ros.model.released_weights import COMPONENTS, released_name
from anchor_align_ros.model.statistics import write_statistics
from anchor_align_ros.model.tokenizer import SYSTEM_TURN, ChatTokenizer

_PADDING = "<|endoftext|>"


def check_exportable(checkpoint: Checkpoint) -> None:
    config = checkpoint.model.config
    kinds = [(tower.patch_px, tower.prefix_tokens, tower.layer_scale) for tower in (*config.towers, DINOV2, SIGLIP)]
    fixed = (config.image_px, config.head_heads, checkpoint.tokenizer.system_turn)
    if config.flow or kinds[:-2] != kinds[-2:] or fixed != (ModelConfig.image_px, ModelConfig.head_heads, SYSTEM_TURN):
        raise CheckpointError(
            "The authors' code runs only DINOv2, SigLIP and Qwen at 224 px with an L1 head. "
            "This model has another backbone or head, or was built from scratch. "
            "Export it in our layout."
        )


def write_released(folder: Path, checkpoint: Checkpoint, tensors: dict[str, Tensor]) -> None:
    config, step = checkpoint.model.config, (checkpoint.training or {}).get("step", 0)
    tensors = {released_name(name): tensor for name, tensor in _whole(config, tensors).items()}
    for component in COMPONENTS:
        names = [name for name in tensors if name.startswith(f"{component}.")]
        if part := {name.replace(component, "module", 1): tensors.pop(name) for name in names}:
            with (folder / f"{component}--{step}_checkpoint.pt").open("wb") as file:
                torch.save(part, file)
    write_safetensors(folder / WEIGHTS_FILE, tensors)
    assert isinstance(checkpoint.tokenizer, ChatTokenizer)
    checkpoint.tokenizer.save(folder)
    write_scene(folder, checkpoint.scene)
    # Their CALVIN script looks for no dataset's own name.
    is_calvin = checkpoint.profile is not None and checkpoint.profile.name == "calvin"
    write_statistics(folder, "calvin" if is_calvin else checkpoint.statistics_key, checkpoint.statistics)
    supplement = Supplement(
        format_version=1,
        chunk_steps=config.chunk_steps,
        profile=checkpoint.profile,
        direction=checkpoint.direction,
        training=checkpoint.training,
    )
    for name, content in {
        SUPPLEMENT_FILE: supplement.model_dump(mode="json"),
        "config.json": _model_config(config),
        "preprocessor_config.json": _preprocessor_config(config),
        "tokenizer_config.json": _tokenizer_config(checkpoint.tokenizer.markers),
    }.items():
        (folder / name).write_text(json.dumps(content, indent=1) + "\n")


def _whole(config: ModelConfig, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Their loader wants the tensors that have no effect on actions too. We hold none, so they are zeros."""
    tensors, width, shapes = dict(tensors), config.language.width, dict[str, tuple[int, ...]]()
    for index, tower in enumerate(config.towers):
        name, patch_px = f"backbone.towers.{index}.", tower.patch_px
        tensors[f"{name}patch_embed.weight"] = tensors[f"{name}patch_embed.weight"].unflatten(1, (3, patch_px, -1))
        if (prefix := tensors.pop(f"{name}prefix", None)) is not None:
            tensors |= {f"{name}cls_token": prefix[:, :1].clone(), f"{name}reg_token": prefix[:, 1:].clone()}
        for key in [key for key in tensors if key.startswith(f"{name}blocks.0.")]:
            shapes[key.replace(".blocks.0.", f".blocks.{tower.depth}.")] = tensors[key].shape
        shapes |= _layer(f"{name}norm", tower.width) | ({} if tower.prefix_tokens else _attention_pool(name, tower))
    for block in range(config.language.depth if config.head == "improved" else 0):
        shapes |= _layer(f"head.blocks.{block}.film_gen.0", 2 * width, width)
    return tensors | {name: torch.zeros(shape, dtype=torch.bfloat16) for name, shape in shapes.items()}


def _layer(name: str, *shape: int) -> dict[str, tuple[int, ...]]:
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def _attention_pool(prefix: str, tower: TowerConfig) -> dict[str, tuple[int, ...]]:
    width, mlp_width = tower.width, tower.mlp_width
    layers = {"q": (width, width), "kv": (2 * width, width), "proj": (width, width), "norm": (width,)}
    layers |= {"mlp.0": (mlp_width, width), "mlp.2": (width, mlp_width)}
    shapes: dict[str, tuple[int, ...]] = {f"{prefix}attn_pool.latent": (1, 1, width)}
    for name, shape in layers.items():
        shapes |= _layer(f"{prefix}attn_pool.{name}", *shape)
    return shapes


def _model_config(config: ModelConfig) -> dict[str, Any]:
    language = config.language
    content = {
        "model_type": "openvla",
        "architectures": ["OpenVLAForActionPrediction"],
        "arch_specifier": "no-align+fused-gelu-mlp",
        "vision_backbone_id": "dinosiglip-vit-so-224px",
        "llm_backbone_id": "qwen25-0_5b-extra",
        "image_resize_strategy": "resize-naive",
        "use_fused_vision_backbone": True,
        "timm_model_ids": TIMM_MODEL_IDS,
        "text_config": {
            "model_type": "qwen2",
            "hidden_size": language.width,
            "num_hidden_layers": language.depth,
            "num_attention_heads": language.heads,
            "num_key_value_heads": language.key_value_heads,
            "intermediate_size": language.mlp_width,
            "vocab_size": language.vocabulary,
            "rope_theta": language.rope_base,
            "rms_norm_eps": language.norm_epsilon,
            "tie_word_embeddings": True,
        },
    }
    sizes = [
        {"embed_dim": tower.width, "depth": tower.depth + 1, "num_heads": tower.heads}
        for tower in (*config.towers, DINOV2, SIGLIP)
    ]
    if sizes[:2] != sizes[2:]:
        content["timm_model_kwargs"] = sizes[:2]
    return content


def _preprocessor_config(config: ModelConfig) -> dict[str, Any]:
    return {
        "image_processor_type": "PrismaticImageProcessor",
        "processor_class": "PrismaticProcessor",
        "image_resize_strategy": "resize-naive",
        "use_fused_vision_backbone": True,
        "input_sizes": [[3, config.image_px, config.image_px]] * len(config.towers),
        "interpolations": ["bicubic"] * len(config.towers),
        "means": [tower.pixel_mean for tower in config.towers],
        "stds": [tower.pixel_std for tower in config.towers],
        "tvf_normalize_params": [
            {"inplace": False, "mean": tower.pixel_mean, "std": tower.pixel_std} for tower in config.towers
        ],
    }


def _tokenizer_config(markers: dict[str, int]) -> dict[str, Any]:
    added = {str(number): {"content": text, "special": True, "normalized": False} for text, number in markers.items()}
    return {
        "tokenizer_class": "Qwen2Tokenizer",
        "processor_class": "PrismaticProcessor",
        "added_tokens_decoder": added,
        "eos_token": _PADDING,
        "pad_token": _PADDING,
        "unk_token": None,
    }
