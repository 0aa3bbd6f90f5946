"""Tunes a model block by block, so that all blocks of a kind share one compilation."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from anchor_align_ros.model.bridge_head import BridgeBlock
from anchor_align_ros.model.flow_head import FlowBlock
from anchor_align_ros.model.interfaces import Backbone

Forward = Callable[..., Tensor]
_HEAD_BLOCKS = (BridgeBlock, FlowBlock)
_MAX_SHAPES = 128  # past torch's own 8, a new batch size would quietly run uncompiled


def wrap_blocks(model: nn.Module, wrap: Callable[[Forward], Forward]) -> None:
    for part in model.modules():
        blocks = part.blocks() if isinstance(part, Backbone) else [part] if isinstance(part, _HEAD_BLOCKS) else []
        for block in blocks:
            block.forward = wrap(block.forward)


def compile_blocks(model: nn.Module) -> None:
    torch.compiler.config.recompile_limit = max(torch.compiler.config.recompile_limit, _MAX_SHAPES)
    wrap_blocks(model, partial(torch.compile, dynamic=False))
