"""The L1 action head: one attention block for each language layer, in its improved and original forms."""

import torch
from torch import Tensor, nn

from anchor_align_ros.model.config import ModelConfig
from anchor_align_ros.model.interfaces import ActionHead, HiddenStates, take_positions
from anchor_align_ros.model.layers import join_heads, split_heads

GROUPS = ("self", "adapter", "task")
TRAINING_NOISE = 0.02

Tables = tuple[Tensor, Tensor]


def rotary_tables(positions: int, head_size: int, like: Tensor) -> Tables:
    """The improved head's cosines and signed sines, (positions, head size).

    Two quirks are part of the trained weights. Every factor is rounded to bfloat16, at any precision. And the
    angles are laid out in halves although partners are neighbours, so this is no true rotation.
    """
    exponents = torch.arange(0, head_size, 2, device=like.device) / head_size
    steps = torch.arange(positions, device=like.device).bfloat16()
    angles = (steps[:, None] * (1 / 10000**exponents).bfloat16()).repeat(1, 2)
    signs = torch.arange(head_size, device=like.device) % 2 * 2 - 1
    return angles.cos().to(like.dtype), (angles.sin() * signs).to(like.dtype)


def _rotate(heads: Tensor, tables: Tables | None) -> Tensor:
    if tables is None:
        return heads
    cos, signed_sin = (table[: heads.shape[-2]] for table in tables)
    partners = torch.stack([heads[..., 1::2], heads[..., 0::2]], dim=-1).flatten(-2)
    return torch.addcmul(heads * cos, partners, signed_sin)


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
        projected = mixed @ self.weight.unflatten(0, (heads, -1)).mT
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
        query = _rotate(split_heads(self.q_proj(rows), self.heads), tables)
        keys = (_rotate(split_heads(self.k[name](tokens), self.heads), tables) for name, tokens in groups)
        own, adapted, seen = ((query @ key.mT).float() for key in keys)
        scores = torch.cat([own, adapted, seen * self.gating_factor.tanh()], dim=-1) / query.shape[-1] ** 0.5
        attention = scores.softmax(-1).to(rows.dtype).split([tokens.shape[1] for _, tokens in groups], dim=-1)
        values = [self.v[name](part, tokens) for part, (name, tokens) in zip(attention, groups, strict=True)]
        return self.ffn(rows + self.o_proj(join_heads(torch.stack(values).sum(0))))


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
        self.head_size, self.rotary = width // config.head_heads, config.head == "improved"
        self.start = StartRows(config)
        self.blocks = nn.ModuleList(BridgeBlock(config) for _ in range(config.language.depth))
        self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, config.action_size))

    def forward(self, states: HiddenStates, state_token: Tensor) -> Tensor:
        rows = self.start().expand(len(state_token), -1, -1)
        longest_group = max(rows.shape[1], states.action_positions.shape[1] + 1, states.task_tokens)
        tables = rotary_tables(longest_group, self.head_size, like=rows) if self.rotary else None
        for block, layer in zip(self.blocks, states.layers, strict=True):
            adapter = torch.cat([take_positions(layer, states.action_positions), state_token[:, None]], dim=1)
            rows = block(rows, adapter, layer[:, : states.task_tokens], tables)
        return self.output(rows)
