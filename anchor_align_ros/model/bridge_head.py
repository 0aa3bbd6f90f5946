"""The L1 action head: one attention block for each language layer, in its improved and original forms."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from anchor_align_ros.model.config import ModelConfig
from anchor_align_ros.model.interfaces import ActionHead, HiddenStates, take_positions
from anchor_align_ros.model.layers import join_heads, rotate, split_heads

GROUPS = ("self", "adapter", "task")
TRAINING_NOISE = 0.02

Tables = tuple[Tensor, Tensor]


def rotary_tables(counts: Sequence[int], heads: int, like: Tensor) -> Tables:
    """The improved head's cosines and signed sines, (tokens, width), for groups that each count from 0.

    Two quirks are part of the trained weights. Every factor is rounded to bfloat16, at any precision. And the
    angles are laid out in halves although partners are neighbours, so this is no true rotation.
    """
    head_size = like.shape[-1] // heads
    exponents = torch.arange(0, head_size, 2, device=like.device) / head_size
    steps = torch.cat([torch.arange(count, device=like.device) for count in counts]).bfloat16()
    angles = (steps[:, None] * (1 / 10000**exponents).bfloat16()).repeat(1, 2 * heads)
    signs = torch.arange(head_size * heads, device=like.device) % 2 * 2 - 1
    return angles.cos().to(like.dtype), (angles.sin() * signs).to(like.dtype)


class AttendedValues(nn.Module):
    """A value projection applied after the attention weights: to a few rows, not to hundreds of tokens."""

    def __init__(self, width: int):
        super().__init__()
        linear = nn.Linear(width, width)
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, attention: Tensor, tokens: Tensor) -> Tensor:
        """(batch, heads, rows, tokens) and (batch, tokens, width) to (batch, heads, rows, head size)."""
        heads = attention.shape[1]
        mixed = (attention.flatten(1, 2) @ tokens).unflatten(1, (heads, -1))
        projected = torch.einsum("bhrw,hcw->bhrc", mixed, self.weight.unflatten(0, (heads, -1)))
        return torch.addcmul(projected, attention.sum(-1, keepdim=True), self.bias.view(heads, 1, -1))


class BridgeBlock(nn.Module):
    def __init__(self, config: ModelConfig):
        super().__init__()
        width, self.heads = config.language.width, config.head_heads
        # The original head has one key and one value projection for all three groups.
        self.projections = GROUPS if config.head == "improved" else ("proj",) * len(GROUPS)
        self.q_proj = nn.Linear(width, width)
        self.k = nn.ModuleDict({name: nn.Linear(width, width) for name in self.projections})
        self.v = nn.ModuleDict({name: AttendedValues(width) for name in self.projections})
        self.o_proj = nn.Linear(width, width)
        self.gating_factor = nn.Parameter(torch.zeros(1))
        self.ffn = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU())

    def forward(self, rows: Tensor, adapter: Tensor, task: Tensor, tables: Tables | None) -> Tensor:
        groups = list(zip(self.projections, (rows, adapter, task), strict=True))
        own, adapted, seen = (self.k[name](tokens) for name, tokens in groups)
        turning = torch.cat([self.q_proj(rows), own, adapted, seen * self.gating_factor.tanh().to(seen.dtype)], dim=1)
        turned = split_heads(rotate(turning, *tables, partner_distance=1) if tables else turning, self.heads)
        query, keys = turned.tensor_split([rows.shape[1]], dim=2)
        attend = self.attend_in_few_kernels if rows.is_cuda else self.attend_in_few_products
        return self.ffn(rows + self.o_proj(join_heads(attend(query, keys, groups))))

    def attend_in_few_products(self, query: Tensor, keys: Tensor, groups: list[tuple[str, Tensor]]) -> Tensor:
        attention = ((query @ keys.mT).float() / query.shape[-1] ** 0.5).softmax(-1).to(query.dtype)
        parts = attention.split([tokens.shape[1] for _, tokens in groups], dim=-1)
        values = [self.v[name](part, tokens) for part, (name, tokens) in zip(parts, groups, strict=True)]
        return torch.stack(values).sum(0)

    def attend_in_few_kernels(self, query: Tensor, keys: Tensor, groups: list[tuple[str, Tensor]]) -> Tensor:
        """The same result, for a GPU, where each small kernel costs more than projecting every value."""
        values = torch.cat([F.linear(tokens, *self.v[name].parameters()) for name, tokens in groups], dim=1)
        return F.scaled_dot_product_attention(query, keys, split_heads(values, self.heads))


class StartRows(nn.Module):
    """The head's first input, (chunk steps, width). It is a constant, except in training."""

    def __init__(self, config: ModelConfig):
        super().__init__()
        self.chunk_steps = config.chunk_steps
        self.norm = nn.LayerNorm(config.action_size * config.language.width)
        self.fc = nn.Linear(config.action_size * config.language.width, config.language.width)

    def forward(self) -> Tensor:
        seed = self.norm.bias.new_zeros(self.chunk_steps, len(self.norm.bias))
        if self.training:
            seed.normal_(std=TRAINING_NOISE)
        return self.fc(self.norm(seed)).relu()


class BridgeHead(ActionHead):
    def __init__(self, config: ModelConfig):
        super().__init__()
        width = config.language.width
        self.heads, self.rotary = config.head_heads, config.head == "improved"
        self.start = StartRows(config)
        self.blocks = nn.ModuleList(BridgeBlock(config) for _ in range(config.language.depth))
        self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, config.action_size))

    def forward(self, states: HiddenStates, state_token: Tensor, state: Tensor) -> Tensor:
        rows = self.start().expand(len(state_token), -1, -1)
        counts = (rows.shape[1], rows.shape[1], states.action_positions.shape[1] + 1, states.task_tokens)
        tables = rotary_tables(counts, self.heads, like=rows) if self.rotary else None
        for block, layer in zip(self.blocks, states.layers, strict=True):
            adapter = torch.cat([take_positions(layer, states.action_positions), state_token[:, None]], dim=1)
            rows = block(rows, adapter, layer[:, : states.task_tokens], tables)
        return self.output(rows)
