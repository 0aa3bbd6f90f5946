"""Small things that every reader and writer of files needs."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from anchor_align_ros.durable import replacing, sync
from anchor_align_ros.errors import AnchorAlignError, InputError


def natural_order(name: str | Path) -> list[str | int]:
    """A sort key that puts demo_2 before demo_10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", str(name)))]


def printable(text: str | Path) -> str:
    """For names and text from files, which may hold a terminal's control codes or bytes that are not Unicode."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def read_at(path: Path, offset: int, size: int) -> bytes:
    with path.open("rb") as file:
        return os.pread(file.fileno(), size, offset)


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Whatever a parser raises for a bad file becomes one error that names the file."""
    try:
        yield
    except (AnchorAlignError, MemoryError):
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0] or repr(error)
        raise InputError(f"{path} is damaged or not {kind} ({printable(cause)}).") from error


class OutputError(AnchorAlignError):
    """Our own files cannot be written, so no input is to blame."""


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"Writing to {folder} failed: {error.strerror or error}. Mend that, and run the same command again."
        ) from None


@contextmanager
def durable_file(path: Path) -> Iterator[BinaryIO]:
    """It gets its name only once all of it is on the disk."""
    with replacing(path) as draft, draft.open("wb") as file:
        yield file


def write_json(path: Path, content: Any) -> None:
    with durable_file(path) as file:
        file.write(json.dumps(content, indent=2).encode())


@contextmanager
def whole_folder(folder: Path) -> Iterator[Path]:
    """Gives a hidden folder to fill, which takes the name once all of it is on the disk."""
    staging = folder.with_name(f".{folder.name}.unfinished")
    with writing(folder):
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(parents=True)
        try:
            yield staging
            for path in (*staging.iterdir(), staging):
                sync(path)
            staging.rename(folder)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        sync(folder.parent)
