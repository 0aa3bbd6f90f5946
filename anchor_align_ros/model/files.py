"""Reads a checkpoint's files as data. Nothing in them is ever run."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import torch
from pydantic import TypeAdapter
from safetensors import safe_open
from torch import Tensor

from anchor_align_ros.errors import CheckpointError, InputError, validating

Schema = TypeVar("Schema")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever a parser raises for a bad file becomes one error that names the file."""
    if not path.is_file():
        raise CheckpointError(f"{path} is missing. Copy or download the whole checkpoint again.")
    try:
        yield
    except (CheckpointError, PermissionError, MemoryError):
        raise
    except InputError as error:
        raise CheckpointError(f"{error} Mend the file, or copy or download it again.") from None
    except Exception as error:
        cause = str(error).partition("\n")[0].partition(". ")[0] or type(error).__name__
        raise CheckpointError(f"{path} is cut off or damaged ({cause}). Copy or download it again.") from error


def read_json(path: Path, schema: type[Schema]) -> Schema:
    with reading(path), validating(str(path)):
        return TypeAdapter(schema).validate_json(path.read_text(encoding="utf-8-sig"))


def read_safetensors(path: Path) -> dict[str, Tensor]:
    # Not mapped: a running robot's weights must survive the file being replaced.
    with reading(path), safe_open(path, "pt", backend="pread") as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def read_pickled_tensors(path: Path) -> dict[str, Tensor]:
    not_tensors = CheckpointError(
        f"{path} is damaged or holds more than named tensors, and nothing else is ever unpickled. "
        "Download it again, or save it with torch.save(module.state_dict(), ...)."
    )
    with reading(path):
        try:
            tensors = torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise not_tensors from None
    if not isinstance(tensors, dict) or not all(isinstance(value, Tensor) for value in tensors.values()):
        raise not_tensors
    return {name.removeprefix("module."): tensor for name, tensor in tensors.items()}
