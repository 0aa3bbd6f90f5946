"""Replays a function's kernels as one CUDA graph, so that Python's time to launch them drops out."""

from collections.abc import Callable

import torch
from torch import Tensor

Replay = Callable[[], Tensor]
Capture = Callable[[Callable[..., Tensor], tuple[Tensor, ...]], Replay]


class Graphed:
    """Captures `function` when it first meets a set of argument shapes. Arguments may be on any device."""

    def __init__(self, function: Callable[..., Tensor], device: torch.device, capture: Capture):
        self._function, self._device, self._capture = function, device, capture
        self._graphs: dict[tuple[torch.Size, ...], tuple[tuple[Tensor, ...], Replay]] = {}

    def prepare(self, *arguments: Tensor) -> tuple[tuple[Tensor, ...], Replay]:
        """A capture runs the function once, with any side effect that it has."""
        shapes = tuple(argument.shape for argument in arguments)
        if shapes not in self._graphs:
            buffers = tuple(argument.to(self._device, copy=True) for argument in arguments)
            self._graphs[shapes] = buffers, self._capture(self._function, buffers)
        return self._graphs[shapes]

    def __call__(self, *arguments: Tensor) -> Tensor:
        buffers, replay = self.prepare(*arguments)
        for buffer, argument in zip(buffers, arguments, strict=True):
            buffer.copy_(argument, non_blocking=True)
        return replay().clone()


class CudaCapture:
    """Its graphs share their memory, so each result must be copied before the next replay."""

    def __init__(self, device: torch.device):
        # The allocator reuses a block only within one pool and one stream.
        self._device, self._pool, self._stream = device, torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)

    def __call__(self, function: Callable[..., Tensor], buffers: tuple[Tensor, ...]) -> Replay:
        with torch.cuda.device(self._device):
            # cuBLAS and cuDNN set themselves up on first use, which must not happen inside a capture.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                function(*buffers)
            torch.cuda.current_stream().wait_stream(self._stream)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                result = function(*buffers)

        def replay(_keep_alive: object = (function, buffers)) -> Tensor:  # a graph holds only their addresses
            with torch.cuda.device(self._device):
                graph.replay()
            return result

        return replay
