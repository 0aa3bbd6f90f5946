"""Loads a pretrained VLM in transformers' layout, to start from and to anchor to."""

import json
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel

from anchor_align_ros.errors import CheckpointError
from anchor_align_ros.model.base_vlm import BaseVlm
from anchor_align_ros.model.config import LanguageConfig, ModelConfig, Rgb, VlmConfig
from anchor_align_ros.model.files import read_json
from anchor_align_ros.model.vlm_tokenizer import CHAT_FORMATS, TOKENIZER_FILE, VlmTokenizer

_CONFIG_FILE, _PIXELS_FILE = "config.json", "preprocessor_config.json"
VLM_FILES = (_CONFIG_FILE, _PIXELS_FILE, TOKENIZER_FILE, "model-*.safetensors", "model.safetensors*")
_QWEN_IMAGE_PX = 448  # it takes any size, and this is the paper's


class _PixelScale(BaseModel):
    image_mean: Rgb
    image_std: Rgb


def is_transformers_vlm(folder: Path) -> bool:
    path = folder / _CONFIG_FILE
    return path.exists() and read_json(path, dict[str, Any]).get("model_type") in CHAT_FORMATS


def load_transformers_vlm(folder: Path, image_px: int | None) -> BaseVlm:
    from transformers import AutoModelForImageTextToText  # it takes seconds, and other starts do without

    from anchor_align_ros.model.vlm_backbone import BACKBONES

    try:
        loaded: Any = AutoModelForImageTextToText.from_pretrained(
            folder, dtype="auto", use_safetensors=True, local_files_only=True, output_loading_info=True
        )
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise CheckpointError(f"The VLM in {folder} cannot be loaded ({cause}). Download it again.") from error
    whole, report = loaded
    if missing := sorted(report["missing_keys"]):  # transformers would fill them with random values
        raise CheckpointError(f"The VLM in {folder} lacks {len(missing)} weights, such as {missing[0]}.")
    sizes, kind = whole.config, whole.config.model_type
    tokenizer, scale = VlmTokenizer(folder, kind), read_json(folder / _PIXELS_FILE, _PixelScale)
    text, output = sizes.text_config, whole.lm_head.weight
    is_tied = output is whole.get_input_embeddings().weight
    config = ModelConfig(
        towers=(),
        language=LanguageConfig(
            text.hidden_size,
            text.num_hidden_layers,
            text.num_attention_heads,
            text.num_key_value_heads,
            text.intermediate_size,
            text.vocab_size,
        ),
        image_px=_checked_image_px(sizes, image_px),
        vlm=VlmConfig(
            sizes=json.loads(sizes.to_json_string()),
            has_tied_output=is_tied,
            pixel_mean=scale.image_mean,
            pixel_std=scale.image_std,
            opening_ids=tuple(tokenizer.opening_ids),
            frame_ids=tuple(tokenizer.frame_ids),
        ),
    )
    tensors = {} if is_tied else {"backbone.output.weight": output.data}
    for theirs, ours in BACKBONES[kind].part_names.items():
        tensors |= whole.model.get_submodule(theirs).state_dict(prefix=f"backbone.{ours}.")
    tensors["backbone.action_queries.weight"] = torch.zeros(config.action_queries, text.hidden_size)
    return BaseVlm(config, tensors, tokenizer)


def _checked_image_px(sizes: Any, wanted_px: int | None) -> int:
    vision = sizes.vision_config
    if sizes.model_type == "smolvlm":
        image_px, token_px = wanted_px or vision.image_size, vision.patch_size * sizes.scale_factor
    else:
        image_px, token_px = wanted_px or _QWEN_IMAGE_PX, vision.patch_size * vision.spatial_merge_size
    if image_px % token_px:
        raise CheckpointError(f"This VLM makes a token of {token_px} px, so image_px must be a multiple of that.")
    return image_px
