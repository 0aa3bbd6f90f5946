"""The one path from an observation and an instruction to what the model takes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from anchor_align_ros.errors import InputError
from anchor_align_ros.inference.frames import as_stored, check_frame
from anchor_align_ros.instructions import check_instruction_text, instruction_too_long
from anchor_align_ros.model.statistics import Bounds
from anchor_align_ros.model.tokenizer import ChatTokenizer

_QUESTION = "What action should the robot take to {}?"
MAX_PROMPT_TOKENS = 256

Query = tuple[Mapping[str, ArrayLike], ArrayLike, str]  # images by camera, the raw state and the instruction


def question(instruction: str) -> str:
    check_instruction_text(instruction)
    return _QUESTION.format(instruction.lower())


@dataclass(frozen=True)
class ModelInput:
    frames: list[np.ndarray]  # each camera's, as a dataset would hold it. A runner resamples them on its device
    prompt_ids: list[int]
    state: np.ndarray  # normalised


@dataclass(frozen=True)
class InputEncoder:
    cameras: Sequence[str]
    image_px: int
    tokenizer: ChatTokenizer
    state_bounds: Bounds
    stored_image_px: int | None = None
    map_frames: Callable[..., Iterable[np.ndarray]] = map

    def __call__(self, queries: Iterable[Query]) -> list[ModelInput]:
        checked = [(self.prompt_ids(text), self._state(state), self._frames(images)) for images, state, text in queries]
        store = partial(as_stored, size_px=self.image_px, stored_px=self.stored_image_px)
        stored = iter(self.map_frames(store, [frame for *_, frames in checked for frame in frames]))
        return [ModelInput([next(stored) for _ in frames], ids, state) for ids, state, frames in checked]

    def prompt_ids(self, instruction: str) -> list[int]:
        ids = self.tokenizer.encode_question(question(instruction))
        if len(ids) > MAX_PROMPT_TOKENS:
            raise instruction_too_long(len(ids), "tokens with its prompt", MAX_PROMPT_TOKENS)
        return ids

    def _frames(self, images: Mapping[str, ArrayLike]) -> list[np.ndarray]:
        given = list(images) if isinstance(images, Mapping) else []
        if set(given) != set(self.cameras):
            raise InputError(
                f"The checkpoint takes images from the cameras {list(self.cameras)}, but got {given}. "
                "Pass a dictionary with one image for each."
            )
        try:
            frames = [np.asarray(images[camera]) for camera in self.cameras]
        except (TypeError, ValueError) as error:
            raise InputError(f"An image is not an array ({error}). Pass NumPy arrays.") from None
        for camera, frame in zip(self.cameras, frames, strict=True):
            check_frame(camera, frame)
        return frames

    def _state(self, state: ArrayLike) -> np.ndarray:
        size = len(self.state_bounds.q01)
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
        return self.state_bounds.normalise(values)
