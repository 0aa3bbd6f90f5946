"""What storing a frame in a dataset does to it. A policy does the same to live frames, so it sees what it learnt on."""

import math
from contextlib import suppress

import cv2
import numpy as np
import simplejpeg

from anchor_align_ros.errors import InputError

_JPEG_QUALITY = 95  # TensorFlow's default, as is OpenCV's 4:2:0 subsampling
_MILD_RATIO = 1.3
_JPEG_MAGIC = b"\xff\xd8"


def resize_square(rgb: np.ndarray, size_px: int) -> np.ndarray:
    """The whole view, squeezed. The model's own resizing ignores the aspect ratio too."""
    # Averaging is three times as fast by halves as by any other ratio, so a mild interpolation comes first.
    halvings = max(math.ceil(math.log2(max(rgb.shape[:2]) / size_px / _MILD_RATIO)), 0)
    rgb = cv2.resize(rgb, (size_px << halvings,) * 2, interpolation=cv2.INTER_LINEAR)
    for _ in range(halvings):
        rgb = cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return rgb


def encode_jpeg(rgb: np.ndarray) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def decode_stored(encoded: bytes | memoryview) -> np.ndarray:
    """A JPEG or PNG as RGB uint8, with TensorFlow's pixels: it uses the fast DCT, which OpenCV does not offer."""
    with suppress(ValueError, cv2.error):
        if encoded[:2] == _JPEG_MAGIC:
            return simplejpeg.decode_jpeg(encoded, fastdct=True, fastupsample=False)
        if (bgr := cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR)) is not None:
            return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
    raise InputError("A stored image is damaged, or neither JPEG nor PNG.")
