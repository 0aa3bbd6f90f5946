"""The paper's backbone: vision towers, a projector and Qwen, with learned action queries."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from anchor_align_ros.model.config import ModelConfig
from anchor_align_ros.model.interfaces import Backbone, HiddenStates
from anchor_align_ros.model.layers import gelu_mlp
from anchor_align_ros.model.qwen import Qwen, QwenLayer, small_embedding
from anchor_align_ros.model.tower import Tower, TowerBlock


class PrismaticBackbone(Backbone):
    """The sequence is: first prompt token, patches, rest of the prompt, action queries, padding."""

    def __init__(self, config: ModelConfig):
        super().__init__()
        vision_width, width = sum(tower.width for tower in config.towers), config.language.width
        self.towers = nn.ModuleList(Tower(tower, config.image_px) for tower in config.towers)
        self.projector = gelu_mlp(vision_width, 4 * vision_width, width, width)
        self.language = Qwen(config.language)
        self.action_queries = small_embedding(config.action_queries, width)

    def forward(self, frames: Tensor, prompt_ids: Tensor, prompt_lengths: Tensor) -> HiddenStates:
        dtype = self.language.norm.weight.dtype
        patches = self.embed_frames(frames).to(dtype)
        text = self.embed_prompt_and_queries(prompt_ids, prompt_lengths).to(dtype)

        # The released heads' task slice starts one place early too: it has the first token, but not the last patch.
        patch_count = patches.shape[1]
        positions = self.read_positions(patch_count, prompt_lengths)

        # The layers come last, so that a head on another stream needs to wait for nothing else.
        layers = self.language(torch.cat([text[:, :1], patches, text[:, 1:]], dim=1))
        return HiddenStates(layers, patch_count, *positions)

    def embed_frames(self, frames: Tensor) -> Tensor:
        """(batch, cameras x patches, width). All cameras pass through each tower as one batch."""
        features = torch.cat([tower(frames.flatten(0, 1)) for tower in self.towers], dim=-1)
        return self.projector(features).unflatten(0, frames.shape[:2]).flatten(1, 2)

    def token_tables(self) -> list[nn.Embedding]:
        return [self.language.embed_tokens]

    def blocks(self) -> Iterator[nn.Module]:
        return (module for module in self.modules() if isinstance(module, TowerBlock | QwenLayer))
