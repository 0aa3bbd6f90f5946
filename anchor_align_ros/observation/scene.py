"""What a policy's training scenes looked like at their start, and whether the live one still does."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from anchor_align_ros.observation.checks import Finding
from anchor_align_ros.observation.pixels import decode_stored, encode_jpeg, resize_square
from anchor_align_ros.robot.fields import Stored

SCENE_FILE = "scene.json"
_SIDE_PX, _SHOWN_PX = 96, 288
_LEAST_SHIFT = 0.025  # of the picture's side
_MARGIN = 1.5  # beyond what the training scenes themselves differed by
_LEAST_UNLIKENESS = 0.03
_LEAST_STATE_SHARE = 0.1  # of a channel's range


class View(Stored):
    """The median of one camera's first frames, in which things that move about have vanished."""

    jpeg: bytes
    usual_shift: float  # how far those frames lie from it, as a share of the side
    usual_unlikeness: float

    @classmethod
    def of(cls, first_frames: Sequence[np.ndarray]) -> "View":
        frames = [resize_square(frame, _SIDE_PX) for frame in first_frames]
        jpeg = encode_jpeg(np.median(frames, axis=0).astype(np.uint8))
        measures = [
            (np.hypot(*_shift(decode_stored(jpeg), each)), _unlikeness(decode_stored(jpeg), each)) for each in frames
        ]
        shift, unlikeness = np.quantile(measures, 0.95, axis=0)
        return cls(jpeg=jpeg, usual_shift=shift, usual_unlikeness=unlikeness)

    @property
    def pixels(self) -> np.ndarray:
        return resize_square(decode_stored(self.jpeg), _SIDE_PX)


class Range(Stored):
    low: float
    high: float
    start_low: float
    start_high: float


class Scene(Stored):
    format_version: Literal[1]
    views: dict[str, View]
    state: dict[str, Range]

    @classmethod
    def of(
        cls,
        first_frames: Mapping[str, Sequence[np.ndarray]],
        channels: Sequence[str],
        states: Sequence[np.ndarray],
        starts: Sequence[np.ndarray],
    ) -> "Scene":
        """`states` has each episode's, (steps, channels), and `starts` each demonstration's first."""
        columns = zip(channels, np.concatenate(states).T, np.transpose(starts), strict=True)
        return cls(
            format_version=1,
            views={camera: View.of(frames) for camera, frames in first_frames.items()},
            state={
                name: Range(low=every.min(), high=every.max(), start_low=first.min(), start_high=first.max())
                for name, every, first in columns
            },
        )

    def camera_findings(self, images: Mapping[str, np.ndarray]) -> Iterator[Finding]:
        for camera, image in images.items():
            live, view, subject = resize_square(image, _SIDE_PX), self.views[camera], f"scene {camera}"
            unlike = {name: _unlikeness(each.pixels, live) for name, each in self.views.items()}
            is_usual = {
                name: unlike[name] <= _limit(each.usual_unlikeness, _LEAST_UNLIKENESS)
                for name, each in self.views.items()
            }
            nearest, (right, down) = min(unlike, key=unlike.__getitem__), _shift(view.pixels, live)
            if is_usual[nearest] and _MARGIN * unlike[nearest] < unlike[camera]:
                message = f"It shows what the camera {nearest!r} showed in training."
                yield Finding("error", subject, message, "Swap the cameras' topics or serials back.")
            elif np.hypot(right, down) > _limit(view.usual_shift, _LEAST_SHIFT):
                message = f"Its picture has moved by {right:+.0%} to the right and {down:+.0%} down since training."
                yield Finding(
                    "warning", subject, message, "Home the arm, then move the camera until the overlay is grey."
                )
            elif not is_usual[camera]:
                fix = "Home the arm, and compare the camera's place, the light and the background in the overlay."
                yield Finding(
                    "warning", subject, "Its picture is unlike those that the demonstrations began with.", fix
                )
            else:
                yield Finding("ok", subject, "It looks as it did in training.")

    def state_findings(self, state: np.ndarray) -> Iterator[Finding]:
        never, not_at_start = [], []
        for (name, seen), value in zip(self.state.items(), state, strict=True):
            slack = max(_LEAST_STATE_SHARE * (seen.high - seen.low), 0.01)
            if not seen.low - slack <= value <= seen.high + slack:
                never.append(f"{name} is {value:.3g}, and was {seen.low:.3g} to {seen.high:.3g}")
            elif not seen.start_low - slack <= value <= seen.start_high + slack:
                not_at_start.append(
                    f"{name} is {value:.3g}, and began at {seen.start_low:.3g} to {seen.start_high:.3g}"
                )
        if never:
            message = f"No demonstration came here: {'; '.join(never)}."
            yield Finding("warning", "scene state", message, "Home the arm, and check its frame and units.")
        elif not_at_start:
            message = f"No demonstration began here: {'; '.join(not_at_start)}."
            yield Finding(
                "warning", "scene state", message, "Home the arm, or make the demonstrations' start its home."
            )
        else:
            yield Finding("ok", "scene state", "The arm is where the demonstrations began.")

    def write_overlay(self, path: Path, images: Mapping[str, np.ndarray]) -> None:
        """A row for each camera: then, now, and both. What has not moved is grey, and the rest magenta or green."""
        rows = []
        for camera, image in images.items():
            then, now = (resize_square(each, _SHOWN_PX) for each in (self.views[camera].pixels, image))
            both = np.dstack([cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (then, now, then)])
            rows.append(row := np.hstack([then, now, both]))
            for column, label in enumerate((f"{camera}: training", "now", "overlay")):
                for colour, thickness in (((0, 0, 0), 3), ((255, 255, 255), 1)):
                    cv2.putText(
                        row, label, (column * _SHOWN_PX + 6, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, thickness
                    )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(cv2.imencode(".png", np.vstack(rows)[..., ::-1])[1].tobytes())


def _limit(usual: float, least: float) -> float:
    return max(_MARGIN * usual, least)


def _unlikeness(reference: np.ndarray, live: np.ndarray) -> float:
    """The mean difference of their pixels, as a share of the brightness, which may itself change."""
    then, now = (each / max(each.mean(), 1) for each in (reference, live))
    return float(np.abs(then - now).mean())


def _shift(reference: np.ndarray, live: np.ndarray) -> tuple[float, float]:
    """Right and down, as shares of the side. Phase correlation follows the background, whatever lies before it."""
    then, now = (each.mean(axis=2, dtype=np.float32) for each in (reference, live))
    window = cv2.createHanningWindow((_SIDE_PX, _SIDE_PX), cv2.CV_32F)
    (right_px, down_px), _ = cv2.phaseCorrelate(then - then.mean(), now - now.mean(), window)
    return right_px / _SIDE_PX, down_px / _SIDE_PX
