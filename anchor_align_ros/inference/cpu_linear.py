"""Faster or smaller stand-ins for nn.Linear on a CPU, swapped into a model from outside."""

from collections.abc import Callable
from itertools import pairwise
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# oneDNN's name and algorithm for each activation that it can apply while a product is still in the cache.
# Its ReLU is left out, because it turns NaN into 0, and damaged weights would then move the arm.
_EPILOGUES: dict[type[nn.Module], tuple[str, str]] = {nn.GELU: ("gelu", "none"), nn.SiLU: ("swish", "")}
TYPICAL_ROWS = 512


class PackedLinear(nn.Module):
    """Holds its weight in the layout that oneDNN's kernel reads, so that no product repacks it."""

    def __init__(self, linear: nn.Linear, dtype: torch.dtype):
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.data.to(dtype), TYPICAL_ROWS)
        self._bias = None if linear.bias is None else linear.bias.data.to(dtype)
        self.epilogue = ("none", "")

    def forward(self, rows: Tensor) -> Tensor:
        name, algorithm = self.epilogue
        return torch.ops.mkldnn._linear_pointwise(rows, self._weight, self._bias, name, [], algorithm)


class WideningLinear(nn.Module):
    """Multiplies in float32, but keeps its weight as it was stored.

    Widening bfloat16 is exact, so this gives float32's results in half the memory.
    """

    def __init__(self, linear: nn.Linear):
        super().__init__()
        self._weight = linear.weight.data
        self._bias = None if linear.bias is None else linear.bias.data.float()

    def forward(self, rows: Tensor) -> Tensor:
        return F.linear(rows.float(), self._weight.float(), self._bias).to(rows.dtype)


def pack_linears(model: nn.Module, dtype: torch.dtype) -> None:
    replace_linears(model, lambda linear: PackedLinear(linear, dtype))
    for chain in [module for module in model.modules() if isinstance(module, nn.Sequential)]:
        for index, (layer, following) in enumerate(pairwise(list(chain))):
            if isinstance(layer, PackedLinear) and type(following) in _EPILOGUES:
                layer.epilogue = _EPILOGUES[type(following)]
                chain[index + 1] = nn.Identity()


def widen_linears(model: nn.Module) -> None:
    replace_linears(model, WideningLinear)


def replace_linears(model: nn.Module, replace: Callable[[nn.Linear], nn.Module]) -> None:
    """By name and one at a time, so that memory never holds two copies of the model."""
    for name in [name for name, module in model.named_modules() if isinstance(module, nn.Linear)]:
        model.set_submodule(name, replace(cast(nn.Linear, model.get_submodule(name))))
