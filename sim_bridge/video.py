"""Writes what the policy saw as a video."""

from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

Frames = Mapping[int, Mapping[str, np.ndarray]]  # each camera's image, by the step at which it was seen


def write_video(path: Path, frames: Frames, steps: int, rate_hz: float) -> None:
    """Cameras side by side, in simulated time: each view is held until the next one."""
    views = {step: np.hstack(list(images.values())) for step, images in frames.items()}
    view = views[0]
    with av.open(str(path.absolute()), "w", format="mp4") as container:
        stream = container.add_stream("h264", rate=Fraction(rate_hz).limit_denominator(1001))
        codec = stream.codec_context
        codec.height, codec.width, _ = view.shape
        codec.pix_fmt, codec.options = "yuv420p", {"preset": "veryfast"}
        for step in range(steps):
            view = views.get(step, view)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(view, format="rgb24")))
        container.mux(stream.encode())
