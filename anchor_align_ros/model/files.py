"""Reads and writes a checkpoint's files as data. Nothing in them is ever run."""

import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from anchor_align_ros.errors import CheckpointError, InputError, validating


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


def read_json[Schema](path: Path, schema: type[Schema]) -> Schema:
    with reading(path), validating(str(path)):
        return TypeAdapter(schema).validate_json(path.read_text(encoding="utf-8-sig"))


def read_safetensors(path: Path) -> dict[str, Tensor]:
    # Not mapped: a running robot's weights must survive the file being replaced.
    with reading(path), safe_open(path, "pt", backend="pread") as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def write_safetensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    path.touch()
    mode = path.stat().st_mode  # the library's own file would be its owner's alone, whatever the umask
    try:
        save_file({name: tensor.detach().contiguous() for name, tensor in tensors.items()}, path, {"format": "pt"})
    except SafetensorError as error:
        raise OSError(str(error)) from None
    path.chmod(mode)


def _not_tensors(path: Path) -> CheckpointError:
    return CheckpointError(
        f"{path} is damaged or holds more than named tensors, and nothing else is ever unpickled. "
        "Download it again, or save it with torch.save(module.state_dict(), ...)."
    )


def read_pickle(path: Path) -> object:
    with reading(path):
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise _not_tensors(path) from None


def read_pickled_tensors(path: Path) -> dict[str, Tensor]:
    tensors = read_pickle(path)
    if not isinstance(tensors, dict) or not all(isinstance(value, Tensor) for value in tensors.values()):
        raise _not_tensors(path)
    return {name.removeprefix("module."): tensor for name, tensor in tensors.items()}
