"""A trained policy: images, state and an instruction in, a chunk of actions out."""

import math
import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike

from anchor_align_ros.errors import CheckpointError, InputError
from anchor_align_ros.inference.hardware import choose_device, choose_dtype
from anchor_align_ros.inference.inputs import InputEncoder, ModelInput
from anchor_align_ros.inference.int8_linear import scheme_name
from anchor_align_ros.inference.options import Precision
from anchor_align_ros.inference.queries import Answer, FrameStorage, Query
from anchor_align_ros.inference.runners import plain_runner, tuned_runner
from anchor_align_ros.inference.words import append_word_logits
from anchor_align_ros.model.checkpoint import Checkpoint
from anchor_align_ros.model.loading import checkpoint_folder, load_checkpoint
from anchor_align_ros.workers import core_count


class Policy:
    extra_channels: tuple[str, ...] = ()  # a trained policy sees only what its profile lists

    def __init__(
        self, checkpoint: Checkpoint, device: torch.device, precision: str, compiled: bool = False, plain: bool = False
    ):
        """`plain` leaves the model untuned, as a baseline."""
        dtype = choose_dtype(precision, device)
        self.config = checkpoint.model.config
        self.cameras = checkpoint.cameras
        self.profile, self.scene = checkpoint.profile, checkpoint.scene
        self.statistics = checkpoint.statistics
        self.details = {
            "device": str(device),
            "precision": str(dtype).removeprefix("torch."),
            "statistics_key": checkpoint.statistics_key,
        }
        if precision == "int8":
            self.details |= {"precision": precision, "int8_scheme": scheme_name(dtype)}
        self.storage = FrameStorage(self.config.image_px, self.profile.image_size_px if self.profile else None)
        # Beside a GPU, the frames' JPEG round trips are a large share of a query.
        map_frames = ThreadPoolExecutor(core_count()).map if device.type == "cuda" else map
        self.encode = InputEncoder(
            self.cameras, self.storage, checkpoint.tokenizer, self.statistics.proprio, map_frames
        )
        # A caller's autocast must not change the chosen precision.
        self._exact = partial(torch.autocast, device.type, enabled=False)
        make_runner = plain_runner if plain else partial(tuned_runner, compiled=compiled, int8=precision == "int8")
        with self._exact():
            append_word_logits(checkpoint)
            self._run = make_runner(checkpoint.model, device, dtype)
        self._one_query = threading.Lock()  # a CUDA graph has one set of input buffers

    @classmethod
    def load(
        cls,
        checkpoint: str | Path,
        device: str | torch.device = "auto",
        precision: Precision = "auto",
        statistics_key: str | None = None,
        benchmark: str | None = None,
        compile: bool = False,
    ) -> "Policy":
        """Loads a checkpoint's or a run's folder, `org/repo[/subfolder]` from the Hugging Face Hub, or `demo`.

        Among several datasets' statistics, `statistics_key` chooses; failing that, `benchmark`'s name does.
        """
        chosen_device = choose_device(str(device), precision)
        if compile and chosen_device.type != "cuda":
            raise InputError("Compiling speeds up only a GPU. Leave it out.")
        folder = checkpoint_folder(checkpoint)
        try:
            return cls(load_checkpoint(folder, statistics_key, benchmark), chosen_device, precision, compile)
        except torch.OutOfMemoryError:
            raise InputError(
                f"The model does not fit in the free memory of {chosen_device}. "
                "Stop other programs on it, or use the device 'cpu'."
            ) from None

    def check_instruction(self, instruction: str) -> None:
        """Raises what `predict` would raise for this instruction."""
        self.encode.prompt_ids(instruction)

    def predict(self, images: Mapping[str, ArrayLike], state: ArrayLike, instruction: str) -> np.ndarray:
        """Actions in the dataset's units, (chunk steps, action size).

        `images` are upright RGB uint8 of any size, by camera name. `state` is raw.
        """
        return self.predict_batch([(images, state, instruction)])[0]

    def predict_batch(self, queries: Iterable[Query]) -> np.ndarray:
        """`predict` for each query, (queries, chunk steps, action size).

        A CPU runs each alone. A GPU runs them together, so its batch-mates can change a query's rounding.
        """
        chunks = [answer.actions for answer in self.run(self.encode(queries))]
        return np.reshape(chunks, (-1, self.config.chunk_steps, self.config.action_size))

    def answer(self, images: Mapping[str, ArrayLike], state: ArrayLike, instruction: str) -> Answer:
        """`predict`'s actions, with the direction that the model names in the same pass."""
        return self.run(self.encode([(images, state, instruction)]))[0]

    def run(self, inputs: Sequence[ModelInput]) -> list[Answer]:
        """What follows `encode`. No query's fault can fail it."""
        if not inputs:
            return []
        shape = self.config.chunk_steps, self.config.action_size
        with self._one_query, self._exact():
            normalised, logits = np.hsplit(self._run(inputs).astype(np.float64), [math.prod(shape)])
        if not np.isfinite(normalised).all():
            raise CheckpointError(
                "The model gave NaN or infinite actions for finite input, so its weights are damaged or its "
                "training diverged. Download it again, or use an earlier checkpoint."
            )
        chunks = self.statistics.action.denormalise(normalised.reshape(-1, *shape))
        return list(map(Answer, chunks, map(_probabilities, logits)))


def _probabilities(logits: np.ndarray) -> np.ndarray | None:
    """Actions do not depend on the words, so damaged ones are only left out."""
    if not len(logits) or not np.isfinite(logits).all():
        return None
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()
