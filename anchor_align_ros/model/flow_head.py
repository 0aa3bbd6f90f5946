"""The flow-matching head: a transformer that carries noise to a chunk, attending to the last language layer.

It draws one of the chunks that fit an observation, where an L1 head gives their median, which may be none of them.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from anchor_align_ros.model.config import FlowConfig, ModelConfig
from anchor_align_ros.model.interfaces import ActionHead, HiddenStates
from anchor_align_ros.model.layers import gelu_mlp, join_heads, split_heads

_STARTS = 1021  # a prime, so that every bit of the state takes part in choosing one
_TIME_FREQUENCIES = 32
_TIME_SKEW = 1.5  # training draws 1 - time from Beta(1.5, 1), because the steps from pure noise are the hardest


class FlowBlock(nn.Module):
    """It attends to the backbone's states if `reads_context`, and else to the chunk itself."""

    def __init__(self, config: FlowConfig, context_width: int, reads_context: bool):
        super().__init__()
        width, self.heads, self.reads_context = config.width, config.heads, reads_context
        self.modulation = nn.Linear(width, 2 * width)
        self.q_proj = nn.Linear(width, width)
        self.kv_proj = nn.Linear(context_width if reads_context else width, 2 * width)
        self.o_proj = nn.Linear(width, width)
        self.mlp = gelu_mlp(width, 4 * width, width)

    def forward(self, rows: Tensor, time: Tensor, context: Tensor, is_visible: Tensor) -> Tensor:
        scale, shift = self.modulation(time).chunk(2, dim=-1)
        normed = torch.addcmul(shift, F.layer_norm(rows, rows.shape[-1:]), 1 + scale)
        source, mask = (context, is_visible) if self.reads_context else (normed, None)
        key, value = split_heads(self.kv_proj(source), 2 * self.heads).chunk(2, dim=1)
        attended = F.scaled_dot_product_attention(split_heads(self.q_proj(normed), self.heads), key, value, mask)
        rows = rows + self.o_proj(join_heads(attended))
        return rows + self.mlp(F.layer_norm(rows, rows.shape[-1:]))


class FlowHead(ActionHead):
    starts: Tensor

    def __init__(self, config: ModelConfig):
        super().__init__()
        assert config.flow is not None
        flow, context_width, shape = config.flow, config.language.width, (config.chunk_steps, config.action_size)
        self.steps, self.noise_size = flow.steps, 1 + config.chunk_steps * config.action_size
        starts = np.random.RandomState(0).standard_normal((_STARTS, *shape))  # NumPy never changes this generator
        self.register_buffer("starts", torch.from_numpy(starts).float(), persistent=False)
        self.embed_time = nn.Sequential(*gelu_mlp(2 * _TIME_FREQUENCIES, flow.width, flow.width), nn.SiLU())
        self.embed_state = nn.Linear(context_width, flow.width)
        self.embed_actions = nn.Linear(config.action_size, flow.width)
        self.positions = nn.Parameter(torch.empty(config.chunk_steps, flow.width).normal_(std=0.5))
        self.context_norm = nn.LayerNorm(context_width)
        self.blocks = nn.ModuleList(FlowBlock(flow, context_width, index % 2 == 0) for index in range(flow.depth))
        self.output = nn.Sequential(nn.LayerNorm(flow.width), nn.Linear(flow.width, config.action_size))

    def forward(self, states: HiddenStates, state_token: Tensor, state: Tensor) -> Tensor:
        """The state's bits choose the noise. So a query has one answer, whatever came before it or runs beside it."""
        chunk = self.starts[state.float().view(torch.int32).sum(dim=1) % _STARTS]
        for step in range(self.steps):
            time = chunk.new_full((len(chunk),), step / self.steps)
            chunk = chunk + self._velocity(states, state_token, chunk, time) / self.steps
        return chunk.clamp(-1, 1)  # all its targets lay there, and a rare noise must not lead outside

    def errors(self, states: HiddenStates, state_token: Tensor, true: Tensor, noise: Tensor) -> Tensor:
        """The squared error of the velocity, at one point of the straight line from noise to the true chunk."""
        time, start = 1 - torch.special.ndtr(noise[:, 0]) ** (1 / _TIME_SKEW), noise[:, 1:].reshape(true.shape)
        velocity = self._velocity(states, state_token, start.lerp(true, time[:, None, None]), time)
        return (velocity - (true - start)).square().mean(dim=(1, 2))

    def _velocity(self, states: HiddenStates, state_token: Tensor, chunk: Tensor, time: Tensor) -> Tensor:
        context, dtype = self.context_norm(states.layers[-1]), state_token.dtype
        is_visible = torch.arange(context.shape[1], device=context.device) <= states.action_positions[:, -1:]
        angles = time[:, None, None] * torch.logspace(-1, 2, _TIME_FREQUENCIES, device=time.device)
        time = self.embed_time(torch.cat([angles.sin(), angles.cos()], dim=-1).to(dtype))
        steps = self.embed_actions(chunk.to(dtype)) + self.positions + time
        rows = torch.cat([self.embed_state(state_token)[:, None], steps], dim=1)
        for block in self.blocks:
            rows = block(rows, time, context, is_visible[:, None, None])
        return self.output(rows[:, 1:]).float()
