"""Checks a query's arrays, and passes its frames through a dataset's storage. It needs no torch."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import simplejpeg
from numpy.typing import ArrayLike

from anchor_align_ros.errors import InputError
from anchor_align_ros.observation.pixels import decode_stored, encode_jpeg, resize_square

MAX_SIDE_PX = 8192
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"  # its width and height follow

Query = tuple[Mapping[str, ArrayLike], ArrayLike, str]  # images by camera, the raw state and the instruction


@dataclass(frozen=True)
class Answer:
    actions: np.ndarray  # (chunk steps, action size), in the dataset's units
    direction_probabilities: np.ndarray | None  # of its words for +x, -x, +y, -y, +z and -z, if it has learnt them


@dataclass(frozen=True)
class FrameStorage:
    model_px: int
    stored_px: int | None = None  # the size of the training frames, if it is known

    def as_stored(self, frame: np.ndarray) -> np.ndarray:
        """An upright RGB uint8 frame as a dataset would give it back."""
        return frame if self._is_kept(frame) else decode_stored(self.encoded(frame))

    def encoded(self, frame: np.ndarray) -> bytes:
        """What decodes to `as_stored`'s pixels."""
        if self._is_kept(frame):
            return cv2.imencode(".png", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))[1].tobytes()
        return encode_jpeg(resize_square(frame, self.stored_px) if self.stored_px else frame)

    def _is_kept(self, frame: np.ndarray) -> bool:
        return not self.stored_px and frame.shape[:2] == (self.model_px, self.model_px)


def checked_frames(images: Mapping[str, ArrayLike], cameras: Sequence[str]) -> list[np.ndarray]:
    given = list(images) if isinstance(images, Mapping) else []
    if set(given) != set(cameras):
        raise InputError(
            f"The checkpoint takes images from the cameras {list(cameras)}, but got {given}. "
            "Pass a dictionary with one image for each."
        )
    try:
        frames = [np.asarray(images[camera]) for camera in cameras]
    except (TypeError, ValueError) as error:
        raise InputError(f"An image is not an array ({error}). Pass NumPy arrays.") from None
    for camera, frame in zip(cameras, frames, strict=True):
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3:
            raise InputError(
                f"The {camera!r} image is {frame.dtype} of shape {frame.shape}. "
                "Pass RGB uint8 of shape (height, width, 3)."
            )
        _check_frame_size(camera, *frame.shape[:2])
    return frames


def decoded_frame(camera: str, encoded: bytes) -> np.ndarray:
    """Undoes `FrameStorage.encoded`. The size is checked first, because a small file can claim a vast one."""
    try:
        if encoded.startswith(_PNG_START):
            width_px, height_px = struct.unpack_from(">II", encoded, len(_PNG_START))
        else:
            height_px, width_px, *_ = simplejpeg.decode_jpeg_header(encoded)
    except (ValueError, struct.error):
        raise InputError(f"The {camera!r} image is damaged, or neither JPEG nor PNG.") from None
    _check_frame_size(camera, height_px, width_px)
    return decode_stored(encoded)


def _check_frame_size(camera: str, height_px: int, width_px: int) -> None:
    if not 0 < min(height_px, width_px) <= max(height_px, width_px) <= MAX_SIDE_PX:
        raise InputError(
            f"The {camera!r} image is {width_px}x{height_px}. Pass one with 1 to {MAX_SIDE_PX} pixels a side."
        )


def checked_state(state: ArrayLike, size: int) -> np.ndarray:
    try:
        values = np.asarray(state, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"The state is not a list of numbers. Pass {size} of them.") from None
    if values.shape != (size,):
        raise InputError(
            f"The state has shape {values.shape}, but the checkpoint takes {size} values. "
            "Pass those that its profile lists under state.channels."
        )
    if not np.isfinite(values).all():
        indices = np.flatnonzero(~np.isfinite(values)).tolist()
        raise InputError(f"The state is NaN or infinite at {indices}. Check the sensor that reports it.")
    return values
