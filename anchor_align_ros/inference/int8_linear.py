"""A stand-in for nn.Linear that multiplies 8-bit integers on a CPU. It needs no calibration.

Pretrained transformers have a few tokens and channels that are hundreds of times larger than the rest. So each token
gets a scale of its own, and both factors are first turned by a Hadamard matrix, which spreads a large channel over its
neighbours and leaves the product as it was.
"""

import math
from functools import cache

import torch
from torch import Tensor, nn

from anchor_align_ros.inference.cpu_linear import TYPICAL_ROWS

_TURNED_CHANNELS = 32
_LEVELS, _ZERO = 127, 128  # of the unsigned rows
_LEAST_PEAK = 1e-20  # so that a row of zeros stays one


class Int8Weight:
    """Signed weights with a scale for each output, in the layout that oneDNN's kernel reads."""

    def __init__(self, levels: Tensor, scales: Tensor):
        self._packed = torch.ops.onednn.qlinear_prepack(levels, [TYPICAL_ROWS, levels.shape[1]])
        self._scales, self._zeros = scales, torch.zeros(len(scales), dtype=torch.long)

    def __call__(self, rows: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        weight = self._packed, self._scales, self._zeros
        return torch.ops.onednn.qlinear_pointwise(rows, 1.0, _ZERO, *weight, None, 1.0, 0, dtype, "none", [], "")


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear):
        super().__init__()
        turned, peaks = _turned(linear.weight.data.float())
        scales = peaks / weight_levels()
        self._weight = Int8Weight(turned.div_(scales).round_().to(torch.int8), scales[:, 0] / _LEVELS)
        self._bias = None if linear.bias is None else linear.bias.data.float()

    def forward(self, rows: Tensor) -> Tensor:
        turned, peaks = _turned(rows.flatten(0, -2))
        shifted = turned.float().mul_(_LEVELS / peaks.float()).add_(_ZERO + 0.5)  # the cast rounds down
        products = self._weight(shifted.to(torch.int16).to(torch.uint8), rows.dtype)  # thrice as fast as one cast
        # A NaN in a row is lost in its integers, but comes back with its peak.
        if self._bias is None:
            products *= peaks
        else:
            torch.addcmul(self._bias.to(rows.dtype), products, peaks, out=products)
        return products.unflatten(0, rows.shape[:-1])


def scheme_name(dtype: torch.dtype) -> str:
    """All that the rounding depends on. A measured error holds only for the same."""
    return f"hadamard{_TURNED_CHANNELS}-weights{weight_levels()}-{str(dtype).removeprefix('torch.')}"


@cache
def weight_levels() -> int:
    """On each side of zero. Without VNNI, pairs of products are summed in 16 bits, which full weights overflow."""
    width = 1024
    fullest = Int8Weight(torch.full((width, width), _LEVELS, dtype=torch.int8), torch.ones(width))
    sums = fullest(torch.full((TYPICAL_ROWS, width), _ZERO + _LEVELS, dtype=torch.uint8))
    return _LEVELS if (sums == width * _LEVELS**2).all() else _LEVELS // 2


def _turned(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The turned rows, and each one's largest magnitude."""
    size = math.gcd(rows.shape[1], _TURNED_CHANNELS)
    turned = (rows.reshape(-1, size) @ _hadamard(size, rows.dtype)).view(rows.shape)
    return turned, torch.maximum(turned.amax(1, keepdim=True), -turned.amin(1, keepdim=True)).clamp_(min=_LEAST_PEAK)


@cache
def _hadamard(size: int, dtype: torch.dtype) -> Tensor:
    """Orthonormal. SciPy has it too, but takes a second to import."""
    signs = [[(-1) ** (row & column).bit_count() for column in range(size)] for row in range(size)]
    return (torch.tensor(signs) / size**0.5).to(dtype)
