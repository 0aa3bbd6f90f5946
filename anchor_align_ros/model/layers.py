"""Small pieces that the networks share."""

from itertools import pairwise

import torch
from torch import Tensor, nn


def gelu_mlp(*widths: int) -> nn.Sequential:
    """Linear layers with the exact GELU between them."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.GELU())]
    return nn.Sequential(*layers[:-1])


def split_heads(tokens: Tensor, heads: int) -> Tensor:
    """(batch, tokens, width) to (batch, heads, tokens, head size)."""
    return tokens.unflatten(-1, (heads, -1)).transpose(1, 2)


def join_heads(tokens: Tensor) -> Tensor:
    return tokens.transpose(1, 2).flatten(2)


def rotate(tokens: Tensor, cos: Tensor, signed_sin: Tensor, partner_distance: int) -> Tensor:
    """RoPE. The tables broadcast to `tokens`, whose channels pair up with those at that distance."""
    partners = tokens.unflatten(-1, (-1, 2, partner_distance)).flip(-2).flatten(-3)
    return torch.addcmul(tokens * cos, partners, signed_sin)
