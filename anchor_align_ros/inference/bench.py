"""Times the default and the plain path against the fastest that this machine can multiply."""

import gc
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from torch import nn

from anchor_align_ros.inference.cpu_linear import PackedLinear
from anchor_align_ros.inference.cuda_graphs import CudaCapture
from anchor_align_ros.inference.hardware import choose_device, choose_dtype, has_bfloat16, processor_name
from anchor_align_ros.inference.int8_linear import Int8Weight, weight_levels
from anchor_align_ros.inference.policy import Policy
from anchor_align_ros.inference.queries import Query
from anchor_align_ros.inference.random_checkpoint import random_checkpoint
from anchor_align_ros.inference.runners import MAX_GPU_BATCH
from anchor_align_ros.model.config import ModelConfig

QUERY_GFLOP = 1258  # full size, two cameras, a prompt of 56 tokens, no dead work
INSTRUCTION = "pick up the black bowl between the plate and the small white ramekin and place it on the round plate"
FULL_SIZE = ModelConfig()
_FRAME_PX = 256
_ROWS, _INNER, _COLUMNS = 522, 1024, 4096
_PRODUCTS_PER_SAMPLE, _TIMED_BATCHES = 10, 5


def measure_inference(
    device_name: str, precision: str, queries: int | None, config: ModelConfig = FULL_SIZE, compiled: bool = False
) -> dict[str, Any]:
    device = choose_device(device_name, precision)
    float_precision = str(choose_dtype(precision, device)).removeprefix("torch.")
    precision = precision if precision == "int8" else float_precision
    queries = queries or (200 if device.type == "cuda" else 10)
    floor = _Floor(device, precision)
    makers = {
        "default": partial(Policy, precision=precision),
        "eager": partial(Policy, precision=float_precision, plain=True),
    }
    if compiled and device.type == "cuda":
        makers["compiled"] = partial(Policy, precision=precision, compiled=True)
    # The default goes first, because a process's peak memory never falls.
    paths = {name: _measure_path(name, make, config, device, queries, floor) for name, make in makers.items()}
    rate = floor.gflop_per_s()
    floor_ms = 1000 * QUERY_GFLOP / rate
    return {
        "processor": processor_name(device),
        "threads": torch.get_num_threads(),
        "precision": precision,
        "torch": torch.__version__,
        "queries": queries,
        "floor": {"ms": floor_ms, "query_gflop": QUERY_GFLOP, "gflop_per_s": rate},
    } | {name: path | {"times_floor": path["p50_ms"] / floor_ms} for name, path in paths.items()}


def _measure_path(
    name: str,
    make_policy: Callable[..., Policy],
    config: ModelConfig,
    device: torch.device,
    queries: int,
    floor: "_Floor",
) -> dict[str, float]:
    print(f"Timing the {name} path...", file=sys.stderr, flush=True)
    gc.collect()
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
    policy = make_policy(random_checkpoint(config, INSTRUCTION), device)
    random = np.random.default_rng(0)

    def new_query() -> Query:
        images = {camera: random_frame(random) for camera in policy.cameras}
        return images, random.uniform(-1, 1, config.state_size), INSTRUCTION

    times_s = []
    for query in [new_query() for _ in range(1 + queries)]:
        times_s.append(_time_s(partial(policy.predict, *query), device))
        floor.sample()  # between queries, so that both meet the same load and clock speed
    p50_ms, p99_ms = 1000 * np.percentile(times_s[1:], [50, 99])
    figures = {"p50_ms": p50_ms, "p99_ms": p99_ms, "peak_memory_gb": peak_memory_gb(device)}
    if device.type == "cuda":
        batches = [[new_query() for _ in range(MAX_GPU_BATCH)] for _ in range(1 + _TIMED_BATCHES)]
        times_s = [_time_s(partial(policy.predict_batch, batch), device) for batch in batches]
        figures["batched_chunks_per_s"] = MAX_GPU_BATCH / np.median(times_s[1:])
    return figures


def random_frame(random: np.random.Generator, size_px: tuple[int, int] = (_FRAME_PX, _FRAME_PX)) -> np.ndarray:
    """Smooth shapes under sensor noise. Its JPEG is the size of a photograph's, where pure noise's is thrice that."""
    shapes = cv2.resize(random.uniform(0, 255, (16, 16, 3)), size_px, interpolation=cv2.INTER_CUBIC)
    return (shapes + random.normal(0, 3, shapes.shape)).clip(0, 255).astype(np.uint8)


def peak_memory_gb(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device) / 1e9
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


class _Floor:
    """The rate of one tower-sized product, by whichever of torch's kernels is fastest here."""

    @torch.inference_mode()
    def __init__(self, device: torch.device, precision: str):
        self._device = device
        # What the products really run in.
        dtype = choose_dtype(precision, device) if has_bfloat16(device) else torch.float32
        rows = torch.randn(_ROWS, _INNER, device=device, dtype=dtype)
        linear = nn.Linear(_INNER, _COLUMNS, bias=False, device=device, dtype=dtype)
        if device.type == "cuda":  # captured, or the time to launch would be measured
            repeated = partial(_repeat, linear)
            self._kernels = [CudaCapture(device)(repeated, (rows,))]
        elif precision == "int8":  # the product alone, without rounding its rows
            levels = torch.randint(-weight_levels(), weight_levels(), linear.weight.shape, dtype=torch.int8)
            product = partial(Int8Weight(levels, torch.ones(_COLUMNS)), dtype=dtype)
            self._kernels = [partial(_repeat, product, torch.randint(256, rows.shape, dtype=torch.uint8))]
        else:
            self._kernels = [partial(_repeat, layer, rows) for layer in _cpu_layers(linear)]
        self._times_s: list[list[float]] = []

    @torch.inference_mode()
    def sample(self) -> None:
        self._times_s.append([_time_s(kernel, self._device) for kernel in self._kernels])

    def gflop_per_s(self) -> float:
        gflop = _PRODUCTS_PER_SAMPLE * 2 * _ROWS * _INNER * _COLUMNS / 1e9
        return gflop / float(np.median(self._times_s, axis=0).min())


def _cpu_layers(linear: nn.Linear) -> list[Callable[[torch.Tensor], torch.Tensor]]:
    layers: list[Callable[[torch.Tensor], torch.Tensor]] = [linear, PackedLinear(linear, linear.weight.dtype)]
    if linear.weight.dtype == torch.float32 and torch.backends.mkl.is_available():
        packed = torch.ops.mkl._mkl_reorder_linear_weight(linear.weight, _ROWS)
        layers.append(lambda rows: torch.ops.mkl._mkl_linear(rows, packed, linear.weight, None, _ROWS))
    return layers


def _repeat(layer: Callable[[torch.Tensor], torch.Tensor], rows: torch.Tensor) -> torch.Tensor:
    for _ in range(_PRODUCTS_PER_SAMPLE):
        product = layer(rows)
    return product


def _time_s(work: Callable[[], object], device: torch.device) -> float:
    started_s = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - started_s
