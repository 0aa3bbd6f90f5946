"""The paper's backbone: vision towers, a projector and Qwen, with learned action queries."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from anchor_align_ros.model.config import ModelConfig
from anchor_align_ros.model.interfaces import Backbone, HiddenStates, take_positions
from anchor_align_ros.model.layers import gelu_mlp
from anchor_align_ros.model.qwen import Qwen, small_embedding
from anchor_align_ros.model.tower import Tower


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
        text = self._embed_prompt_and_queries(prompt_ids, prompt_lengths).to(dtype)

        # The released heads were trained on slices that start one place early: the task slice has the first
        # token but not the last patch, and the action slice has the last prompt token but not the last query.
        patch_count = patches.shape[1]
        last_prompt_position = patch_count + prompt_lengths - 1
        offsets = torch.arange(self.action_queries.num_embeddings, device=frames.device)
        action_positions = last_prompt_position[:, None] + offsets

        # The layers come last, so that a head on another stream needs to wait for nothing else.
        layers = self.language(torch.cat([text[:, :1], patches, text[:, 1:]], dim=1))
        return HiddenStates(layers, patch_count, action_positions, last_prompt_position)

    def embed_frames(self, frames: Tensor) -> Tensor:
        """(batch, cameras x patches, width). All cameras pass through each tower as one batch."""
        features = torch.cat([tower(frames.flatten(0, 1)) for tower in self.towers], dim=-1)
        return self.projector(features).unflatten(0, frames.shape[:2]).flatten(1, 2)

    def _embed_prompt_and_queries(self, prompt_ids: Tensor, prompt_lengths: Tensor) -> Tensor:
        """Queries follow each prompt's own end, so padding comes last, where causal attention hides it."""
        prompt = self.language.embed_tokens(prompt_ids)
        queries = self.action_queries.weight[:-1]  # nothing reads the last one
        table = torch.cat([prompt.to(queries.dtype), queries.expand(len(prompt), -1, -1)], dim=1)
        slots = torch.arange(table.shape[1], device=table.device)
        padding = (prompt_ids.shape[1] - prompt_lengths)[:, None]
        rows = slots + padding * (slots >= prompt_lengths[:, None])
        return take_positions(table, rows.clamp(max=table.shape[1] - 1))

    def token_logits(self, states: Tensor) -> Tensor:
        return F.linear(states, self.language.embed_tokens.weight.to(states.dtype))
