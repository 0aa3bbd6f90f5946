import io
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from rosbags.image.image import ENCODINGMAP

from anchor_align_ros.errors import InputError
from anchor_align_ros.observation.images import decode_image

HEIGHT, WIDTH = 16, 32
RGB = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
RGB[:, :16], RGB[:8, 16:], RGB[8:, 16:] = (220, 40, 10), (20, 200, 60), (30, 70, 240)
PATCH_CENTRES = ([8, 3, 12], [6, 24, 24])
ENCODINGS = sorted({*ENCODINGMAP, "nv24"})


def planes(encoding):
    """Each plane's rows, built from the encoding's definition in sensor_msgs."""
    layout = encoding.removesuffix("8").removesuffix("16")
    if layout == "mono":
        return [RGB[..., 0]]
    if layout.startswith("bayer_"):
        colours = np.tile(np.reshape(["rgb".index(letter) for letter in layout[6:]], (2, 2)), (8, 16))
        return [np.take_along_axis(RGB, colours[..., None], axis=2)]
    if set(layout) <= set("rgba"):
        return [np.dstack([RGB, RGB[..., 0] * 0])[..., ["rgba".index(letter) for letter in layout]]]
    bt601 = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]])
    y, u, v = (RGB / 255 @ bt601.T + [16, 128, 128]).round().astype(np.uint8).transpose(2, 0, 1)
    if layout.startswith("nv"):
        chroma = np.dstack([v, u] if layout == "nv21" else [u, v])
        return [y, chroma if layout == "nv24" else chroma[::2, ::2]]
    y0, y1, u, v = y[:, ::2], y[:, 1::2], u[:, ::2], v[:, ::2]
    return [np.dstack([u, y0, v, y1] if layout in ("uyvy", "yuv422") else [y0, u, y1, v])]


def raw(encoding, padding=0, big_endian=False):
    stored = []
    for plane in planes(encoding):
        if encoding.endswith("16"):
            plane = (plane.astype(int) * 256 + 255).astype(">u2" if big_endian else "<u2")
        rows = np.frombuffer(plane.tobytes(), np.uint8).reshape(len(plane), -1)
        full_width_chroma = encoding == "nv24" and stored
        stored.append(np.pad(rows, ((0, 0), (0, 2 * padding if full_width_chroma else padding)), constant_values=99))
    data = b"".join(rows.tobytes() for rows in stored)
    return SimpleNamespace(
        encoding=encoding, height=HEIGHT, width=WIDTH, step=stored[0].shape[1], is_bigendian=big_endian, data=data
    )


def compressed(pixels, container, label):
    data = io.BytesIO()
    Image.fromarray(pixels).save(data, container, quality=98, subsampling=0)
    return SimpleNamespace(format=label, data=data.getvalue())


def assert_shows(decoded, expected):
    assert (decoded.shape, decoded.dtype) == (RGB.shape, np.uint8)
    np.testing.assert_allclose(decoded[PATCH_CENTRES].astype(int), expected[PATCH_CENTRES], atol=3)


@pytest.mark.parametrize("big_endian", [False, True])
@pytest.mark.parametrize("padding", [0, 6])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_gives_the_same_colours(encoding, padding, big_endian):
    expected = RGB[..., [0, 0, 0]] if encoding.startswith("mono") else RGB
    assert_shows(decode_image(raw(encoding, padding, big_endian)), expected)


@pytest.mark.parametrize(
    ("container", "label"),
    [("JPEG", "rgb8; jpeg compressed bgr8"), ("JPEG", "bgr8; jpeg compressed bgr8"), ("JPEG", "jpeg"), ("PNG", "png")],
)
def test_the_format_text_never_swaps_channels(container, label):
    assert_shows(decode_image(compressed(RGB, container, label)), RGB)


def test_compressed_grey_and_mosaic_images():
    assert_shows(decode_image(compressed(RGB[..., 0], "PNG", "mono8; png compressed ")), RGB[..., [0, 0, 0]])
    mosaic = planes("bayer_grbg8")[0][..., 0]
    assert_shows(decode_image(compressed(mosaic, "PNG", "bayer_grbg8; png compressed ")), RGB)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"encoding": "16UC1"}, "not a colour or grey image"),
        ({"encoding": "8UC3"}, "not a colour or grey image"),
        ({"data": b"\0" * 100}, "cannot hold 100 bytes"),
        ({"step": 0}, "step 0"),
        ({"height": 0, "data": b""}, "cannot hold 0 bytes"),
    ],
)
def test_bad_raw_images_are_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        decode_image(SimpleNamespace(**vars(raw("rgb8")) | changes))


@pytest.mark.parametrize("container", ["JPEG", "PNG"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.7])
def test_a_cut_off_image_is_refused_and_never_half_filled(container, kept):
    message = compressed(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8), container, container)
    message.data = message.data[: int(kept * len(message.data))]
    with pytest.raises(InputError, match="Check the camera"):
        decode_image(message)


@pytest.mark.parametrize("label", ["16UC1; compressedDepth png", "16UC1; png compressed "])
def test_compressed_depth_is_refused(label):
    with pytest.raises(InputError, match="depth map"):
        decode_image(compressed(RGB, "PNG", label))
