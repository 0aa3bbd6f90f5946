"""The Qwen2.5 decoder, for one causal pass that returns every layer's output."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from anchor_align_ros.model.config import LanguageConfig
from anchor_align_ros.model.layers import join_heads, rotate


class QwenLayer(nn.Module):
    def __init__(self, config: LanguageConfig):
        super().__init__()
        self.heads, self.key_value_heads = config.heads, config.key_value_heads
        self.head_size = config.width // config.heads
        key_value_width = self.head_size * config.key_value_heads
        self.input_layernorm = nn.RMSNorm(config.width, config.norm_epsilon)
        self.q_proj = nn.Linear(config.width, config.width)
        self.k_proj = nn.Linear(config.width, key_value_width)
        self.v_proj = nn.Linear(config.width, key_value_width)
        self.o_proj = nn.Linear(config.width, config.width, bias=False)
        self.post_attention_layernorm = nn.RMSNorm(config.width, config.norm_epsilon)
        self.gate = nn.Sequential(nn.Linear(config.width, config.mlp_width, bias=False), nn.SiLU())
        self.up_proj = nn.Linear(config.width, config.mlp_width, bias=False)
        self.down_proj = nn.Linear(config.mlp_width, config.width, bias=False)

    def qkv(self, normed: Tensor) -> Tensor:
        return torch.cat([self.q_proj(normed), self.k_proj(normed), self.v_proj(normed)], dim=-1)

    def forward(self, states: Tensor, cos: Tensor, signed_sin: Tensor) -> Tensor:
        heads = self.qkv(self.input_layernorm(states)).unflatten(-1, (-1, self.head_size))
        turning, value = heads.split([self.heads + self.key_value_heads, self.key_value_heads], dim=2)
        query, key = rotate(turning, cos, signed_sin, self.head_size // 2).transpose(1, 2).split(self.heads, dim=1)
        attended = F.scaled_dot_product_attention(query, key, value.transpose(1, 2), is_causal=True, enable_gqa=True)
        states = states + self.o_proj(join_heads(attended))
        normed = self.post_attention_layernorm(states)
        return states + self.down_proj(self.gate(normed) * self.up_proj(normed))


class Qwen(nn.Module):
    frequencies: Tensor

    def __init__(self, config: LanguageConfig):
        super().__init__()
        head_size = config.width // config.heads
        exponents = torch.arange(0, head_size, 2, device="cpu") / head_size
        self.register_buffer("frequencies", 1 / config.rope_base**exponents, persistent=False)
        self.embed_tokens = small_embedding(config.vocabulary, config.width)
        self.layers = nn.ModuleList(QwenLayer(config) for _ in range(config.depth))
        self.norm = nn.RMSNorm(config.width, config.norm_epsilon)

    def forward(self, states: Tensor) -> list[Tensor]:
        """Embeddings (batch, positions, width) to each layer's output. The last one alone is normalised."""
        angles = torch.arange(states.shape[1], device=states.device)[:, None, None] * self.frequencies
        cos = angles.cos().repeat(1, 1, 2).to(states.dtype)
        signed_sin = torch.cat([-angles.sin(), angles.sin()], dim=-1).to(states.dtype)
        outputs = []
        for layer in self.layers:
            states = layer(states, cos, signed_sin)
            outputs.append(states)
        return [*outputs[:-1], self.norm(states)]


def small_embedding(rows: int, width: int) -> nn.Embedding:
    """Starts at the scale of a trained model's embeddings, where torch's own would be 50 times larger."""
    return nn.Embedding.from_pretrained(torch.empty(rows, width).uniform_(-0.03, 0.03), freeze=False)
