"""Ways to run the model. Tuning is applied here, from outside, and consumes the model."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import batched, groupby

import numpy as np
import torch
from torch import Tensor, nn

from anchor_align_ros.inference.cpu_linear import pack_linears, replace_linears, widen_linears
from anchor_align_ros.inference.cuda_graphs import Capture, CudaCapture, Graphed
from anchor_align_ros.inference.frames import Resampler, resampler
from anchor_align_ros.inference.hardware import has_bfloat16
from anchor_align_ros.inference.inputs import MAX_PROMPT_TOKENS, ModelInput
from anchor_align_ros.inference.int8_linear import Int8Linear
from anchor_align_ros.inference.streams import Overlapped
from anchor_align_ros.model.blocks import compile_blocks
from anchor_align_ros.model.bridge_head import BridgeBlock, BridgeHead
from anchor_align_ros.model.config import ModelConfig
from anchor_align_ros.model.interfaces import Backbone
from anchor_align_ros.model.qwen import QwenLayer
from anchor_align_ros.model.vla import AnchorAlignModel

# Prompts are padded to a multiple of these, so that only a few shapes ever occur.
CPU_BUCKET_TOKENS, GPU_BUCKET_TOKENS = 8, 64
MAX_GPU_BATCH = 32
_KEPT_FRAME_GRAPHS = 16
_CPU = torch.device("cpu")

Runner = Callable[[Sequence[ModelInput]], np.ndarray]  # gives the model's output for each query
Resample = Callable[[Tensor], Tensor]


def plain_runner(model: AnchorAlignModel, device: torch.device, dtype: torch.dtype) -> Runner:
    """The model as it is written: the baseline for benchmarks and tests."""
    place(model.eval(), device, dtype)
    return partial(_run_eagerly, model, device, 1, 1)


def tuned_runner(
    model: AnchorAlignModel, device: torch.device, dtype: torch.dtype, compiled: bool = False, int8: bool = False
) -> Runner:
    for layer in [module for module in model.eval().modules() if isinstance(module, QwenLayer)]:
        _join_projections(layer)
    if isinstance(model.head, BridgeHead):
        place(model.head.start, _CPU, torch.float32)
        model.head.add_module("start", _Constant(model.head.start()))
    if device.type == "cuda":
        place(model, device, dtype)
        if compiled:
            compile_blocks(model)
        if not model.backbone.is_capturable:
            return partial(_run_eagerly, model, device, GPU_BUCKET_TOKENS, MAX_GPU_BATCH)
        forward = Overlapped(model, device) if isinstance(model.head, BridgeHead) else model
        return GraphRunner(forward, model.config, device, CudaCapture(device))
    for part in _heavy_parts(model) if int8 else []:
        replace_linears(part, Int8Linear)
    if dtype == torch.bfloat16 and has_bfloat16(device):
        pack_linears(model, dtype)
    else:
        widen_linears(model)
    place(model, device, dtype)
    return partial(_run_eagerly, model, device, CPU_BUCKET_TOKENS, 1)


def _heavy_parts(model: AnchorAlignModel) -> list[nn.Module]:
    """Nearly all of the linear layers' work. Pixels come in, and actions go out, through floating point."""
    projector = [part for name, part in model.backbone.named_children() if name == "projector"]
    keys = [module.k for module in model.modules() if isinstance(module, BridgeBlock)]
    return [*model.backbone.blocks(), *projector, *keys]


def _join_projections(layer: QwenLayer) -> None:
    """One product then gives queries, keys and values."""
    joined, parts = layer.q_proj, (layer.q_proj, layer.k_proj, layer.v_proj)
    joined.weight, joined.bias = (
        nn.Parameter(torch.cat([getattr(part, name) for part in parts])) for name in ("weight", "bias")
    )
    del layer.k_proj, layer.v_proj
    layer.qkv = lambda normed: layer.q_proj(normed)  # type: ignore[method-assign]


class _Constant(nn.Module):
    def __init__(self, value: Tensor):
        super().__init__()
        self.value = nn.Parameter(value.detach())

    def forward(self) -> Tensor:
        return self.value


def place(model: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
    """Buffers keep float32. Token tables are never widened: the backbone casts the few rows it looks up."""
    model.requires_grad_(False)
    tables = [table for part in model.modules() if isinstance(part, Backbone) for table in part.token_tables()]
    for module in model.modules():
        if module not in tables:
            for parameter in module.parameters(recurse=False):
                parameter.data = parameter.data.to(dtype)
    model.to(device)


def _arguments(queries: Sequence[ModelInput], bucket_tokens: int, resample: Resample) -> tuple[Tensor, ...]:
    """The model's arguments. Only the frames have left the CPU."""
    by_size = groupby((frame for query in queries for frame in query.frames), np.shape)
    frames = torch.cat([resample(torch.from_numpy(np.stack(list(alike)))) for _, alike in by_size])
    lengths = [len(query.prompt_ids) for query in queries]
    ids = np.zeros((len(queries), max(lengths) + -max(lengths) % bucket_tokens), np.int64)
    for row, query in zip(ids, queries, strict=True):
        row[: len(query.prompt_ids)] = query.prompt_ids
    states = np.array([query.state for query in queries], np.float32)
    return frames.unflatten(0, (len(queries), -1)), *map(torch.from_numpy, (ids, np.array(lengths), states))


@torch.inference_mode()
def _run_eagerly(
    model: AnchorAlignModel, device: torch.device, bucket_tokens: int, batch_size: int, queries: Sequence[ModelInput]
) -> np.ndarray:
    def resample(frames: Tensor) -> Tensor:
        return resampler(*frames.shape[1:3], model.config.image_px, _CPU)(frames)

    arguments = (_arguments(batch, bucket_tokens, resample) for batch in batched(queries, batch_size))
    return torch.cat([model(*(tensor.to(device) for tensor in each)) for each in arguments]).cpu().numpy()


class GraphRunner:
    """Captures a single query for every prompt bucket up front, so that no instruction ever causes a capture."""

    def __init__(self, forward: Callable[..., Tensor], config: ModelConfig, device: torch.device, capture: Capture):
        self._forward = Graphed(forward, device, capture)

        @lru_cache(maxsize=_KEPT_FRAME_GRAPHS)
        def graphed_resampler(shape: torch.Size) -> Graphed:
            return Graphed(Resampler(shape[1], shape[2], config.image_px, device), device, capture)

        self._resample: Resample = lambda frames: graphed_resampler(frames.shape)(frames)
        frames = [np.zeros((config.image_px, config.image_px, 3), np.uint8)] * config.cameras
        # Longest first: the later graphs then fit in the memory that the first one reserved.
        for tokens in range(MAX_PROMPT_TOKENS, 0, -GPU_BUCKET_TOKENS):
            self([ModelInput(frames, [0] * tokens, np.zeros(config.state_size))])

    @torch.inference_mode()
    def __call__(self, queries: Sequence[ModelInput]) -> np.ndarray:
        actions = [self._forward(*_arguments(batch, GPU_BUCKET_TOKENS, self._resample)) for batch in _batches(queries)]
        return torch.cat(actions).cpu().numpy()


def _batches(queries: Sequence[ModelInput]) -> Iterator[Sequence[ModelInput]]:
    """Of sizes that are powers of two, so that few graphs serve any count without padding."""
    while queries:
        size = min(1 << len(queries).bit_length() - 1, MAX_GPU_BATCH)
        yield queries[:size]
        queries = queries[size:]
