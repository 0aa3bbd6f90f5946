"""A vision transformer that serves as both DINOv2 and SigLIP."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from anchor_align_ros.model.config import TowerConfig
from anchor_align_ros.model.layers import gelu_mlp, join_heads, split_heads

NORM_EPSILON = 1e-6


class TowerBlock(nn.Module):
    def __init__(self, config: TowerConfig):
        super().__init__()
        self.heads = config.heads
        self.norm1 = nn.LayerNorm(config.width, NORM_EPSILON)
        self.qkv = nn.Linear(config.width, 3 * config.width)
        self.proj = nn.Linear(config.width, config.width)
        self.norm2 = nn.LayerNorm(config.width, NORM_EPSILON)
        self.mlp = gelu_mlp(config.width, config.mlp_width, config.width)
        self.scale1 = nn.Parameter(torch.ones(config.width)) if config.layer_scale else None
        self.scale2 = nn.Parameter(torch.ones(config.width)) if config.layer_scale else None

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = split_heads(self.qkv(self.norm1(tokens)), 3 * self.heads).chunk(3, dim=1)
        attended = join_heads(F.scaled_dot_product_attention(query, key, value))
        tokens = _add_branch(tokens, self.proj(attended), self.scale1)
        return _add_branch(tokens, self.mlp(self.norm2(tokens)), self.scale2)


def _add_branch(tokens: Tensor, branch: Tensor, scale: Tensor | None) -> Tensor:
    return tokens + branch if scale is None else torch.addcmul(tokens, branch, scale)


class Tower(nn.Module):
    """Ends where the policy reads it: before the pretrained tower's last block and final norm."""

    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, config: TowerConfig, image_px: int):
        super().__init__()
        self.patch_px, self.prefix_tokens = config.patch_px, config.prefix_tokens
        self.register_buffer("pixel_mean", torch.tensor(config.pixel_mean, device="cpu"), persistent=False)
        self.register_buffer("pixel_std", torch.tensor(config.pixel_std, device="cpu"), persistent=False)
        self.patch_embed = nn.Linear(3 * config.patch_px**2, config.width)
        patches = (image_px // config.patch_px) ** 2
        self.pos_embed = nn.Parameter(torch.empty(1, patches, config.width).uniform_(-0.03, 0.03))
        self.prefix = nn.Parameter(torch.zeros(1, config.prefix_tokens, config.width)) if config.prefix_tokens else None
        self.blocks = nn.Sequential(*(TowerBlock(config) for _ in range(config.depth)))

    def forward(self, frames: Tensor) -> Tensor:
        """(images, height, width, RGB) uint8 to (images, patches, width)."""
        pixels = ((frames.float() / 255 - self.pixel_mean) / self.pixel_std).to(self.pos_embed.dtype)
        size = self.patch_px
        patches = pixels.unfold(1, size, size).unfold(2, size, size).flatten(3).flatten(1, 2)
        tokens = self.patch_embed(patches) + self.pos_embed
        if self.prefix is not None:
            tokens = torch.cat([self.prefix.expand(len(tokens), -1, -1), tokens], dim=1)
        return self.blocks(tokens)[:, self.prefix_tokens :]
