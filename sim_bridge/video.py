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
def video_writer(path: Path, rate_hz: float) -> Iterator[Callable[..., None]]:
    """Gives a function that adds one frame, with the cameras side by side. It may be told the frame's step."""
    with av.open(str(path.absolute()), "w", format="mp4") as container:
        stream = container.add_stream("h264", rate=Fraction(rate_hz).limit_denominator(1001))
        codec = stream.codec_context
        codec.pix_fmt, codec.options, codec.max_b_frames = "yuv420p", {"preset": "veryfast"}, 0

        def add(images: Images, step: int | None = None) -> None:
            height = max(map(len, images.values()))
            view = np.hstack([np.pad(each, [(0, height - len(each)), (0, 0), (0, 0)]) for each in images.values()])
            if not codec.is_open:
                codec.height, codec.width, _ = view.shape
            frame = av.VideoFrame.from_ndarray(view, format="rgb24")
            frame.pts = step
            container.mux(stream.encode(frame))

        yield add
        if codec.is_open:
            container.mux(stream.encode())


def write_video(path: Path, frames: Frames, steps: int, rate_hz: float) -> None:
    """In simulated time: each view is held until the next one."""
    with video_writer(path, rate_hz) as add:
        for step, images in {**frames, steps - 1: frames[max(frames)]}.items() if frames else ():
            add(images, step)
