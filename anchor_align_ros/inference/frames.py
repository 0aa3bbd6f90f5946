"""Camera frames to model input, with the arithmetic of the TensorFlow pipeline that the model was trained on.

Ordinary decoders and resizers are close to it but not equal, and that moves the actions.
"""

from functools import lru_cache

import numpy as np
from scipy import sparse

from anchor_align_ros.errors import InputError
from anchor_align_ros.observation.pixels import decode_stored, encode_jpeg, resize_square

MAX_SIDE_PX = 8192
CROP_AREA = 0.9
_LANCZOS_RADIUS = 3
_f32 = np.float32


def check_frame(camera: str, frame: np.ndarray) -> None:
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3:
        raise InputError(
            f"The {camera!r} image is {frame.dtype} of shape {frame.shape}. Pass RGB uint8 of shape (height, width, 3)."
        )
    if not 0 < min(frame.shape[:2]) <= max(frame.shape[:2]) <= MAX_SIDE_PX:
        raise InputError(
            f"The {camera!r} image is {frame.shape[1]}x{frame.shape[0]}. "
            f"Pass one with 1 to {MAX_SIDE_PX} pixels a side."
        )


def prepare_frame(frame: np.ndarray, size_px: int, stored_px: int | None = None) -> np.ndarray:
    """Upright RGB uint8 of any size to (size, size, 3) uint8. `stored_px` is the size of the training frames."""
    if stored_px or frame.shape[:2] != (size_px, size_px):
        frame = decode_stored(encode_jpeg(resize_square(frame, stored_px) if stored_px else frame))
    return centre_crop(resize_lanczos(frame, size_px))


def resize_lanczos(frame: np.ndarray, size_px: int) -> np.ndarray:
    """Antialiased, ignoring the aspect ratio, vertical pass first, rounded once at the end."""
    if frame.shape[:2] == (size_px, size_px):
        return frame
    pixels = frame.astype(_f32)
    for _ in range(2):
        resized = _lanczos_weights(len(pixels), size_px) @ pixels.reshape(len(pixels), -1)
        pixels = resized.reshape(size_px, -1, 3).swapaxes(0, 1)
    return np.rint(pixels).clip(0, 255).astype(np.uint8, order="C")


@lru_cache(maxsize=32)
def _lanczos_weights(source_px: int, target_px: int) -> sparse.csr_array:
    """(target, source). A sparse product adds its taps in order, so no thread count changes a pixel."""
    step = _f32(1) / (_f32(target_px) / _f32(source_px))
    centres = (np.arange(target_px, dtype=_f32) + _f32(0.5)) * step
    offsets = np.arange(source_px, dtype=_f32) + _f32(0.5) - centres[:, None]
    distance = np.abs(offsets * (_f32(1) / max(step, _f32(1))))
    weights = _lanczos_kernel(distance)
    return sparse.csr_array(weights * (_f32(1) / weights.cumsum(axis=1)[:, -1:]))


def _lanczos_kernel(distance: np.ndarray) -> np.ndarray:
    """sinc(x) sinc(x / radius), with each step rounded to float32: a finer result flips a few pixels."""
    pi, radius, x = _f32(np.pi), _f32(_LANCZOS_RADIUS), np.maximum(distance, _f32(1e-3))
    # NumPy's float32 sine differs between processors; a rounded float64 one does not.
    near, far = (np.sin(angle, dtype=np.float64).astype(_f32) for angle in (pi * x, pi * x / radius))
    kernel = radius * near * far / (pi * pi * x * x)
    return np.where(distance <= 1e-3, _f32(1), np.where(distance <= radius, kernel, _f32(0)))


def centre_crop(frame: np.ndarray) -> np.ndarray:
    """The middle of a square frame, resampled bilinearly to the frame's size, as augmentation cropped it."""
    before, after, fraction = _crop_samples(len(frame))
    pixels = frame.astype(_f32) * _f32(1 / 255)
    left, right = pixels.take(before, axis=1), pixels.take(after, axis=1)
    pixels = left + (right - left) * np.repeat(fraction[:, None], 3, axis=1)
    top, bottom = pixels[before], pixels[after]
    pixels = top + (bottom - top) * fraction[:, None, None]
    return (pixels.clip(0, 1) * _f32(255.5)).astype(np.uint8)


@lru_cache(maxsize=4)
def _crop_samples(size_px: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    side, last = np.sqrt(_f32(CROP_AREA)), _f32(size_px - 1)
    start = (_f32(1) - side) / _f32(2)
    step = (start + side - start) * last / last  # rounded as TensorFlow rounds it
    positions = start * last + np.arange(size_px, dtype=_f32) * step
    return np.floor(positions).astype(int), np.ceil(positions).astype(int), positions - np.floor(positions)
