"""Writes what the policy saw as a video."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

Images = Mapping[str, np.ndarray]
Frames = Mapping[int, Images]  # by the step at which they were seen


@contextmanager
def video_writer(path: Path, rate_hz: float) -> Iterator[Callable[[Images], None]]:
    """Gives a function that adds one frame, with the cameras side by side."""
    with av.open(str(path.absolute()), "w", format="mp4") as container:
        stream = container.add_stream("h264", rate=Fraction(rate_hz).limit_denominator(1001))
        codec = stream.codec_context
        codec.pix_fmt, codec.options = "yuv420p", {"preset": "veryfast"}

        def add(images: Images) -> None:
            view = np.hstack(list(images.values()))
            if not codec.is_open:
                codec.height, codec.width, _ = view.shape
            container.mux(stream.encode(av.VideoFrame.from_ndarray(view, format="rgb24")))

        yield add
        if codec.is_open:
            container.mux(stream.encode())


def write_video(path: Path, frames: Frames, steps: int, rate_hz: float) -> None:
    """In simulated time: each view is held until the next one."""
    images = frames[0]
    with video_writer(path, rate_hz) as add:
        for step in range(steps):
            images = frames.get(step, images)
            add(images)
