"""Files that are either whole or absent, and that have one writer."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from anchor_align_ros.errors import InputError


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write to, which takes `path`'s place only once all of it is on the disk."""
    draft = path.with_name(f"{path.name}.tmp")
    try:
        yield draft
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def lock_or_refuse(lock: TextIO, refusal: str) -> None:
    """It holds until the file is closed. Forked workers do not inherit this kind of lock."""
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        lock.close()
        raise InputError(refusal) from None
