"""Camera frames to model input, with the arithmetic of the TensorFlow pipeline that the model was trained on.

Ordinary decoders and resizers are close to it but not equal, and that moves the actions. Here each product and
each sum is a step of its own, so every processor, GPUs included, gives the same pixels.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

CROP_AREA = 0.9
_LANCZOS_RADIUS = 3
_ROWS, _COLUMNS = -3, -2
_f32 = np.float32


class Resampler:
    """Takes uint8 frames of one size, (..., height, width, RGB), to (..., size, size, RGB), on one device."""

    def __init__(self, height_px: int, width_px: int, size_px: int, device: torch.device):
        passes = [] if height_px == width_px == size_px else [height_px, width_px]
        self._passes = [[torch.tensor(part, device=device) for part in _lanczos_taps(px, size_px)] for px in passes]
        self._crop = [torch.tensor(part, device=device) for part in _crop_samples(size_px)]

    def __call__(self, frames: Tensor) -> Tensor:
        return self.centre_crop(self.resize(frames))

    def resize(self, frames: Tensor) -> Tensor:
        """Lanczos, antialiased, ignoring the aspect ratio, vertical pass first, rounded once at the end."""
        if not self._passes:
            return frames
        for rows, weights in self._passes:
            source = frames.float().contiguous()
            products = (source.index_select(_ROWS, row).mul_(weight) for row, weight in zip(rows, weights, strict=True))
            total = next(products)
            for product in products:
                total += product
            frames = total.transpose(_ROWS, _COLUMNS)
        return total.round_().clamp_(0, 255).to(torch.uint8).transpose(_ROWS, _COLUMNS).contiguous()

    def centre_crop(self, frames: Tensor) -> Tensor:
        """The middle of square frames, resampled bilinearly to their size, as augmentation cropped it."""
        before, after, fraction = self._crop
        pixels = frames.float() * float(_f32(1 / 255))
        for _ in ("columns", "rows"):
            pixels = pixels.transpose(_ROWS, _COLUMNS).contiguous()
            first, second = pixels.index_select(_ROWS, before), pixels.index_select(_ROWS, after)
            pixels = second.sub_(first).mul_(fraction).add_(first)
        return pixels.clamp_(0, 1).mul_(255.5).to(torch.uint8)


resampler = lru_cache(maxsize=16)(Resampler)


def _lanczos_taps(source_px: int, target_px: int) -> tuple[np.ndarray, np.ndarray]:
    """The source rows of each target row in rising order, (taps, target), and their weights."""
    step = _f32(1) / (_f32(target_px) / _f32(source_px))
    centres = (np.arange(target_px, dtype=_f32) + _f32(0.5)) * step
    offsets = np.arange(source_px, dtype=_f32) + _f32(0.5) - centres[:, None]
    distance = np.abs(offsets * (_f32(1) / max(step, _f32(1))))
    weights = _lanczos_kernel(distance)
    weights *= _f32(1) / weights.cumsum(axis=1)[:, -1:]
    is_near = distance <= _LANCZOS_RADIUS
    taps = is_near.sum(axis=1).max()
    rows = np.minimum(is_near.argmax(axis=1), source_px - taps) + np.arange(taps)[:, None]
    return rows, weights[np.arange(target_px), rows][..., None, None]


def _lanczos_kernel(distance: np.ndarray) -> np.ndarray:
    """sinc(x) sinc(x / radius), with each step rounded to float32: a finer result flips a few pixels."""
    pi, radius, x = _f32(np.pi), _f32(_LANCZOS_RADIUS), np.maximum(distance, _f32(1e-3))
    # NumPy's float32 sine differs between processors; a rounded float64 one does not.
    near, far = (np.sin(angle, dtype=np.float64).astype(_f32) for angle in (pi * x, pi * x / radius))
    kernel = radius * near * far / (pi * pi * x * x)
    return np.where(distance <= 1e-3, _f32(1), np.where(distance <= radius, kernel, _f32(0)))


def _crop_samples(size_px: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    side, last = np.sqrt(_f32(CROP_AREA)), _f32(size_px - 1)
    start = (_f32(1) - side) / _f32(2)
    step = (start + side - start) * last / last  # rounded as TensorFlow rounds it
    positions = start * last + np.arange(size_px, dtype=_f32) * step
    before = np.floor(positions)
    return before.astype(int), np.ceil(positions).astype(int), (positions - before)[:, None, None]
