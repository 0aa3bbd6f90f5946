"""The one path from an observation and an instruction to what the model takes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from anchor_align_ros.inference.queries import FrameStorage, Query, checked_frames, checked_state
from anchor_align_ros.instructions import check_instruction_text, instruction_too_long
from anchor_align_ros.model.statistics import Bounds
from anchor_align_ros.model.tokenizer import PromptTokenizer

_QUESTION = "What action should the robot take to {}?"
MAX_PROMPT_TOKENS = 256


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
    storage: FrameStorage
    tokenizer: PromptTokenizer
    state_bounds: Bounds
    map_frames: Callable[..., Iterable[np.ndarray]] = map

    def __call__(self, queries: Iterable[Query], are_stored: bool = False) -> list[ModelInput]:
        """`are_stored` says that the frames have been through `storage` already."""
        checked = [
            (self.prompt_ids(text), self._state(state), checked_frames(images, self.cameras))
            for images, state, text in queries
        ]
        given = [frame for *_, frames in checked for frame in frames]
        stored = iter(given if are_stored else self.map_frames(self.storage.as_stored, given))
        return [ModelInput([next(stored) for _ in frames], ids, state) for ids, state, frames in checked]

    def prompt_ids(self, instruction: str) -> list[int]:
        ids = self.tokenizer.encode_question(question(instruction))
        if len(ids) > MAX_PROMPT_TOKENS:
            raise instruction_too_long(len(ids), "tokens with its prompt", MAX_PROMPT_TOKENS)
        return ids

    def _state(self, state: ArrayLike) -> np.ndarray:
        return self.state_bounds.normalise(checked_state(state, len(self.state_bounds.q01)))
