"""Image messages, live or recorded, to RGB arrays."""

from typing import Any

import cv2
import numpy as np
from rosbags.image.image import ENCODINGMAP, convert_color

from anchor_align_ros.errors import InputError

_PLANAR_YUV = ("nv12", "nv21", "nv24")


def decode_image(message: Any) -> np.ndarray:
    """A sensor_msgs Image or CompressedImage as (height, width, 3) RGB uint8."""
    try:
        return _decode_compressed(message) if hasattr(message, "format") else _decode_raw(message)
    except cv2.error as error:
        raise InputError(f"The image cannot be decoded ({error.err}). Check the camera driver.") from None


def _decode_raw(message: Any) -> np.ndarray:
    encoding, height, width = message.encoding, message.height, message.width
    if encoding in _PLANAR_YUV:
        return _decode_planar_yuv(message)
    if encoding not in ENCODINGMAP:
        # 8UC3 and its kin name no channel order, and a guess could swap red and blue.
        raise InputError(
            f"The encoding {encoding!r} is not a colour or grey image. "
            f"Publish one of: {', '.join(sorted({*ENCODINGMAP, *_PLANAR_YUV}))}."
        )
    _, _, type_name, channels = ENCODINGMAP[encoding]
    value_type = np.dtype(type_name).newbyteorder(">" if message.is_bigendian else "<")
    rows = _rows(message, height, width * channels * value_type.itemsize)
    pixels = rows.view(value_type).astype(type_name, copy=False).reshape(height, width, channels)
    return convert_color(pixels, encoding, "rgb8")


def _decode_planar_yuv(message: Any) -> np.ndarray:
    """`height` counts the rows of the luma plane; the chroma plane follows it."""
    height, width = message.height, message.width
    if message.encoding != "nv24":
        return convert_color(_rows(message, height * 3 // 2, width), message.encoding, "rgb8")
    rows = _rows(message, height * 3, width)
    chroma = np.frombuffer(message.data, np.uint8)[height * message.step :].reshape(height, -1)[:, : 2 * width]
    u, v = chroma[:, 0::2], chroma[:, 1::2]
    # OpenCV converts video-range YUV only when chroma is shared, so each pixel goes in as a pair of itself.
    pairs = np.dstack([rows[:height], u, rows[:height], v]).reshape(height, 2 * width, 2)
    return convert_color(pairs, "yuyv", "rgb8")[:, ::2]


def _rows(message: Any, count: int, row_bytes: int) -> np.ndarray:
    """The message's rows without their padding, which rosbags-image would read as pixels."""
    if not 0 < row_bytes <= message.step or not 0 < len(message.data) == count * message.step:
        raise InputError(
            f"A {message.width}x{message.height} {message.encoding} image with step {message.step} cannot "
            f"hold {len(message.data)} bytes. Check the camera driver."
        )
    return np.frombuffer(message.data, np.uint8).reshape(count, message.step)[:, :row_bytes]


def _decode_compressed(message: Any) -> np.ndarray:
    source_encoding = message.format.partition(";")[0].strip()
    if "compressedDepth" in message.format or source_encoding in ("16UC1", "32FC1"):
        raise InputError("The image is a depth map. Name the camera's colour topic in the profile.")
    # The payload is an ordinary JPEG or PNG whatever channel order `format` names. Only a mosaic needs it.
    is_mosaic = source_encoding.startswith("bayer_") and source_encoding in ENCODINGMAP
    flags = cv2.IMREAD_UNCHANGED if is_mosaic else cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(np.frombuffer(message.data, np.uint8), flags)
    if pixels is None:
        raise InputError(f"The {message.format!r} image is damaged, or neither JPEG nor PNG. Check the camera.")
    return convert_color(pixels, source_encoding if is_mosaic and pixels.ndim == 2 else "bgr8", "rgb8")
