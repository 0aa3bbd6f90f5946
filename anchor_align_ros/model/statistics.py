"""Maps states and actions between the dataset's units and the model's range."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from anchor_align_ros.errors import CheckpointError, validating
from anchor_align_ros.model.files import read_json

STATISTICS_FILE = "dataset_statistics.json"


class Bounds(BaseModel):
    """The 1st and 99th percentiles map to -1 and 1. A channel whose mask is false is left unscaled."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    q01: tuple[float, ...]
    q99: tuple[float, ...]
    mask: tuple[bool, ...] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.q01) != len(self.q99) or (self.mask is not None and len(self.mask) != len(self.q01)):
            raise ValueError("q01, q99 and mask must be equally long")
        if np.greater(self.q01, self.q99).any():
            raise ValueError("q01 must not exceed q99")
        return self

    def normalise(self, raw: np.ndarray) -> np.ndarray:
        return np.clip(np.where(self.mask or True, 2 * (raw - self.q01) / self._span() - 1, raw), -1, 1)

    def denormalise(self, normalised: np.ndarray) -> np.ndarray:
        return np.where(self.mask or True, (normalised + 1) / 2 * self._span() + self.q01, normalised)

    def unit(self) -> np.ndarray:
        """What a normalised 1 is in each channel. Dividing by it compares actions without clipping them."""
        return np.where(self.mask or True, self._span() / 2, 1)

    def _span(self) -> np.ndarray:
        return np.subtract(self.q99, self.q01) + 1e-8


class Statistics(BaseModel):
    model_config = ConfigDict(frozen=True)

    action: Bounds
    proprio: Bounds


def choose_statistics_key(keys: Collection[str], wanted: str | None, benchmark: str | None) -> str:
    """The key that the user named, else the only one, else the benchmark's. Never a guess."""
    if wanted is None and len(keys) == 1:
        return next(iter(keys))
    name = wanted or benchmark
    for key in (name, f"{name}_no_noops") if name else ():
        if key in keys:
            return key
    problem = f"has no statistics named {wanted!r}" if wanted else "has statistics for several datasets"
    raise CheckpointError(
        f"The checkpoint {problem}. Set statistics_key (--statistics-key) to one of: {', '.join(sorted(keys))}."
    )


def _read_datasets(folder: Path) -> dict[str, Any]:
    if not (datasets := read_json(folder / STATISTICS_FILE, dict[str, Any])):
        raise CheckpointError(f"{folder / STATISTICS_FILE} names no dataset. Copy it again from the training run.")
    return datasets


def statistics_keys(folder: Path) -> list[str]:
    return list(_read_datasets(folder))


def read_statistics(folder: Path, wanted: str | None, benchmark: str | None) -> tuple[str, Statistics]:
    datasets = _read_datasets(folder)
    key = choose_statistics_key(datasets, wanted, benchmark)
    with validating(f"{folder / STATISTICS_FILE}, {key}"):
        return key, Statistics.model_validate(datasets[key])


def write_statistics(folder: Path, key: str, statistics: Statistics) -> None:
    (folder / STATISTICS_FILE).write_text(json.dumps({key: statistics.model_dump(exclude_none=True)}, indent=1) + "\n")
