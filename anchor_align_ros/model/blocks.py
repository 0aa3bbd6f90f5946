"""Tunes a model block by block, so that all blocks of a kind share one compilation."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from anchor_align_ros.model.bridge_head import BridgeBlock
from anchor_align_ros.model.qwen import QwenLayer
from anchor_align_ros.model.tower import TowerBlock

Forward = Callable[..., Tensor]
_MAX_SHAPES = 128  # past torch's own 8, a new batch size would quietly run uncompiled


def wrap_blocks(model: nn.Module, wrap: Callable[[Forward], Forward]) -> None:
    for module in model.modules():
        if isinstance(module, TowerBlock | QwenLayer | BridgeBlock):
            module.forward = wrap(module.forward)  # type: ignore[method-assign]


def compile_blocks(model: nn.Module) -> None:
    torch.compiler.config.recompile_limit = max(torch.compiler.config.recompile_limit, _MAX_SHAPES)
    wrap_blocks(model, partial(torch.compile, dynamic=False))
