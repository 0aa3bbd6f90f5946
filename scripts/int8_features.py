"""Measures what int8 does to real pretrained features, whose outliers random weights lack. It downloads 1.7 GB.

Usage: python scripts/int8_features.py IMAGE...
"""

import copy
import sys
from collections.abc import Callable

import cv2
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoModelForImageTextToText, AutoTokenizer

from anchor_align_ros.inference.cpu_linear import replace_linears, widen_linears
from anchor_align_ros.inference.int8_linear import Int8Linear, scheme_name
from anchor_align_ros.model.base_vlm import TOWER_REPOSITORIES, resampled_positions
from anchor_align_ros.model.checkpoint import WEIGHTS_FILE
from anchor_align_ros.model.config import DINOV2, ModelConfig
from anchor_align_ros.model.files import read_safetensors
from anchor_align_ros.model.hub import find_checkpoint
from anchor_align_ros.model.released_weights import our_name, used_tensors
from anchor_align_ros.model.tower import Tower
from anchor_align_ros.observation.pixels import resize_square

SMOLVLM2 = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"


def load_dinov2() -> Tower:
    stored = read_safetensors(find_checkpoint(TOWER_REPOSITORIES["dino_featurizer"], [WEIGHTS_FILE]) / WEIGHTS_FILE)
    ours = {
        our_name("vision_backbone.featurizer." + name.replace(".gamma", ".scale_factor")): stored[name]
        for name in stored
    }
    tensors = {
        name.removeprefix("backbone.towers.0."): each for name, each in used_tensors(ModelConfig(), ours).items()
    }
    tensors["pos_embed"] = resampled_positions(tensors["pos_embed"], 224 // DINOV2.patch_px)
    with torch.device("meta"):
        tower = Tower(DINOV2, 224)
    tower.load_state_dict(tensors, assign=True)
    return tower


def compare(name: str, model: nn.Module, blocks: str, features_of: Callable[[nn.Module], Tensor]) -> Tensor:
    """Prints each token's distance from its float32 features, as a share of their length. Gives those."""
    exact, halved, rounded = features_of(model), copy.deepcopy(model), copy.deepcopy(model)
    for parameter in halved.parameters():
        parameter.data = parameter.data.bfloat16()
    widen_linears(halved)
    replace_linears(rounded.get_submodule(blocks), Int8Linear)
    for precision, each in (("bfloat16", halved), ("int8", rounded)):
        features = features_of(each).float()
        errors, cosines = (features - exact).norm(dim=-1) / exact.norm(dim=-1), F.cosine_similarity(features, exact, -1)
        figures = f"mean {errors.mean():.1%}, p99 {errors.quantile(0.99):.1%}, mean cosine {cosines.mean():.4f}"
        print(f"{name}, {precision}: {figures}", flush=True)
    return exact


@torch.no_grad()
def main(paths: list[str]) -> None:
    def frames(size_px: int) -> Tensor:
        return torch.stack([torch.tensor(resize_square(cv2.imread(p, cv2.IMREAD_COLOR_RGB), size_px)) for p in paths])

    print(f"{len(paths)} images, {scheme_name(torch.float32)}")
    compare("DINOv2", load_dinov2(), "blocks", lambda tower: tower(frames(224)))

    folder = find_checkpoint(SMOLVLM2, [WEIGHTS_FILE, "*.json", "*.txt"])
    vlm = AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32).model
    pixels = frames(512).permute(0, 3, 1, 2) / 127.5 - 1
    patches = compare("SmolVLM2's tower", vlm.vision_model, "encoder", lambda tower: tower(pixels.to(tower.dtype))[0])

    tokenizer, texts = AutoTokenizer.from_pretrained(folder), ("<|im_start|>User:", "What should the robot do next?")
    before, after = (vlm.text_model.embed_tokens(torch.tensor([tokenizer.encode(text)] * len(paths))) for text in texts)
    prompt = torch.cat([before, vlm.connector(patches), after], dim=1)
    compare("SmolVLM2's language model", vlm.text_model, "layers", lambda lm: lm(inputs_embeds=prompt.to(lm.dtype))[0])


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
