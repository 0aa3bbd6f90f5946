"""Ways to run the model on one input. Tuning is applied here, from outside, and consumes the model."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from anchor_align_ros.inference.cpu_linear import pack_linears, widen_linears
from anchor_align_ros.inference.hardware import has_bfloat16
from anchor_align_ros.inference.inputs import MAX_PROMPT_TOKENS, ModelInput
from anchor_align_ros.model.bridge_head import BridgeHead
from anchor_align_ros.model.vla import AnchorAlignModel

# Prompts are padded to a multiple of this, so that only a few shapes ever occur.
PROMPT_BUCKET_TOKENS = 8

Runner = Callable[[ModelInput], np.ndarray]  # gives normalised actions, (chunk steps, action size)


def plain_runner(model: AnchorAlignModel, device: torch.device, dtype: torch.dtype) -> Runner:
    """The model as it is written: the baseline for benchmarks and tests."""
    _place(model.eval(), device, dtype)
    return partial(_run_eagerly, model, device, 1)


def tuned_runner(model: AnchorAlignModel, device: torch.device, dtype: torch.dtype) -> Runner:
    model.eval()
    if isinstance(model.head, BridgeHead):
        _place(model.head.start, torch.device("cpu"), torch.float32)
        model.head.add_module("start", _Constant(model.head.start()))
    if device.type == "cuda":
        _place(model, device, dtype)
        return GraphRunner(model, device, CudaCapture(device))
    if dtype == torch.bfloat16 and has_bfloat16(device):
        pack_linears(model, dtype)
    else:
        widen_linears(model)
    _place(model, device, dtype)
    return partial(_run_eagerly, model, device, PROMPT_BUCKET_TOKENS)


class _Constant(nn.Module):
    def __init__(self, value: Tensor):
        super().__init__()
        self.value = nn.Parameter(value.detach())

    def forward(self) -> Tensor:
        return self.value


def _place(model: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
    """Buffers keep float32. Embedding tables are never widened: the backbone casts the few rows it looks up."""
    model.requires_grad_(False)
    for module in model.modules():
        if not isinstance(module, nn.Embedding):
            for parameter in module.parameters(recurse=False):
                parameter.data = parameter.data.to(dtype)
    model.to(device)


def _arguments(model_input: ModelInput, bucket_tokens: int) -> tuple[Tensor, ...]:
    """The model's arguments for a batch of one, on the CPU."""
    ids = model_input.prompt_ids
    return (
        torch.from_numpy(model_input.frames)[None],
        torch.tensor([ids + [0] * (-len(ids) % bucket_tokens)]),
        torch.tensor([len(ids)]),
        torch.from_numpy(model_input.state).float()[None],
    )


@torch.inference_mode()
def _run_eagerly(model: nn.Module, device: torch.device, bucket_tokens: int, sample: ModelInput) -> np.ndarray:
    return model(*(tensor.to(device) for tensor in _arguments(sample, bucket_tokens)))[0].cpu().numpy()


Replay = Callable[[], Tensor]
Capture = Callable[[Callable[..., Tensor], tuple[Tensor, ...]], Replay]


class GraphRunner:
    """Captures the query for every prompt bucket up front, so that no instruction ever causes a capture."""

    @torch.inference_mode()
    def __init__(self, model: AnchorAlignModel, device: torch.device, capture: Capture):
        config = model.config
        self._graphs: dict[int, tuple[tuple[Tensor, ...], Replay]] = {}
        frames = np.zeros((config.cameras, config.image_px, config.image_px, 3), np.uint8)
        # Longest first: the later graphs then fit in the memory that the first one reserved.
        for tokens in range(MAX_PROMPT_TOKENS, 0, -PROMPT_BUCKET_TOKENS):
            blank = ModelInput(frames, [0] * tokens, np.zeros(config.state_size))
            buffers = tuple(tensor.to(device, copy=True) for tensor in _arguments(blank, PROMPT_BUCKET_TOKENS))
            self._graphs[tokens] = buffers, capture(model, buffers)

    @torch.inference_mode()
    def __call__(self, model_input: ModelInput) -> np.ndarray:
        arguments = _arguments(model_input, PROMPT_BUCKET_TOKENS)
        buffers, replay = self._graphs[arguments[1].shape[1]]
        for buffer, argument in zip(buffers, arguments, strict=True):
            buffer.copy_(argument)
        return replay()[0].to("cpu", copy=True).numpy()


class CudaCapture:
    """Its graphs share their memory, which is safe because each result is copied out before the next replay."""

    def __init__(self, device: torch.device):
        # The allocator reuses a block only within one pool and one stream.
        self._device, self._pool, self._stream = device, torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)

    def __call__(self, model: Callable[..., Tensor], buffers: tuple[Tensor, ...]) -> Replay:
        with torch.cuda.device(self._device):
            # cuBLAS and cuDNN set themselves up on first use, which must not happen inside a capture.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                model(*buffers)
            torch.cuda.current_stream().wait_stream(self._stream)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, pool=self._pool, stream=self._stream):
                actions = model(*buffers)

        def replay(_keep_alive: object = (model, buffers)) -> Tensor:  # a graph holds only their addresses
            with torch.cuda.device(self._device):
                graph.replay()
            return actions

        return replay
