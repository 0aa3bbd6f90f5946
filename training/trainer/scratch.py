"""A small model that starts from nothing.

With torch's default weights, a small object's trace is lost among the biases by the time it reaches the language
layers, and the model never learns to look for it.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from anchor_align_ros.inference.inputs import question
from anchor_align_ros.model.config import LanguageConfig, ModelConfig, TowerConfig
from anchor_align_ros.model.tokenizer import ChatTokenizer
from anchor_align_ros.model.tower import Tower
from anchor_align_ros.model.vla import AnchorAlignModel
from anchor_align_ros.robot.directions import DIRECTION_WORDS
from training.trainer.corpus import Corpus
from training.trainer.recipe import SmallModel

_EMBEDDING_STD = 0.5
_BRANCH_ENDS, _BRANCH_GAIN = (".proj", ".mlp.2", ".o_proj", ".down_proj"), 0.3
_PROJECTOR_GAIN = 1.5  # makes up for its GELUs
_PATCH_GAIN, _GREY_SHARE = 16, 0.2


def small_model(sizes: SmallModel, corpus: Corpus) -> tuple[ModelConfig, ChatTokenizer]:
    questions = sorted({question(episode.instruction) for episode in corpus.episodes})
    tokenizer = ChatTokenizer.learnt_from([*questions, *DIRECTION_WORDS], system_turn=None)
    firsts = [part[0].images[camera][0] for part in corpus.train for camera in corpus.profile.camera_names]
    red, green, blue = (np.mean([frame.mean(axis=(0, 1)) for frame in firsts], axis=0) / 255).round(3).tolist()
    width, heads = sizes.width, sizes.heads
    tower = TowerConfig(width, sizes.tower_depth, heads, 2 * width, (red, green, blue), patch_px=sizes.patch_px)
    config = ModelConfig(
        towers=(tower,),
        language=LanguageConfig(width, sizes.depth, heads, heads, mlp_width=2 * width, vocabulary=tokenizer.size),
        image_px=sizes.image_px,
        action_queries=sizes.action_queries,
        head_heads=heads,
    )
    return config, tokenizer


@torch.no_grad()
def initialise(model: AnchorAlignModel) -> None:
    for name, module in model.backbone.named_modules():
        if isinstance(module, nn.Embedding):
            module.weight.normal_(std=_EMBEDDING_STD)
        elif isinstance(module, nn.Linear):
            gain = _PROJECTOR_GAIN if "projector" in name else _BRANCH_GAIN if name.endswith(_BRANCH_ENDS) else 1
            module.weight.normal_(std=gain * module.in_features**-0.5)
            if module.bias is not None:
                module.bias.zero_()
    for tower in (module for module in model.modules() if isinstance(module, Tower)):
        width, size_px = tower.patch_embed.out_features, tower.patch_px
        # Smooth filters answer to a colour wherever it lies in the patch, and these barely answer to brightness.
        filters = _smooth_noise((width, 3, 2, 2), size_px)
        filters -= (1 - _GREY_SHARE) * filters.mean(dim=1, keepdim=True)
        tower.patch_embed.weight.copy_(filters.flatten(1) * _PATCH_GAIN / (filters.std() * size_px**2))
        places = _smooth_noise((1, width, 3, 3), model.config.image_px // size_px)
        tower.pos_embed.copy_(places.flatten(2).mT * _EMBEDDING_STD / places.std())
    for name, parameter in model.head.named_parameters():
        if name.endswith("gating_factor"):
            parameter.fill_(1)  # a shut gate spares a pretrained backbone, and only blinds a new one


def _smooth_noise(coarse_shape: tuple[int, ...], side: int) -> Tensor:
    return F.interpolate(torch.randn(coarse_shape), size=side, mode="bilinear", align_corners=True)
