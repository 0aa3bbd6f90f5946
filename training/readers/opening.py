"""Finds datasets, and opens each with its format's reader."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from anchor_align_ros.errors import InputError
from training.episodes import Episode, EpisodeSource
from training.files import natural_order
from training.readers.calvin import CalvinFolder
from training.readers.lerobot import LeRobotDataset
from training.readers.libero import LiberoFile
from training.readers.rlds import RldsDataset

_READERS = (RldsDataset, LeRobotDataset, CalvinFolder, LiberoFile)


def _reader_of(path: Path) -> type | None:
    with suppress(PermissionError):
        return next((reader for reader in _READERS if reader.is_at(path)), None)
    return None


def walk(path: Path, seen: set[str] | None = None) -> Iterator[Path]:
    """Each dataset and each other file at or under `path`, once. Hidden ones hold unfinished work, and are left out."""
    seen = set() if seen is None else seen
    if not os.path.lexists(path):
        raise InputError(f"{path} does not exist.")
    if (real := os.path.realpath(path)) in seen:
        return
    seen.add(real)
    if not path.is_dir() or not os.access(path, os.R_OK | os.X_OK) or _reader_of(path):
        yield path
        return
    for name in sorted(os.listdir(path), key=natural_order):
        if not name.startswith("."):
            yield from walk(path / name, seen)


def is_dataset(path: Path) -> bool:
    return _reader_of(path) is not None


class _Joined(EpisodeSource):
    def __init__(self, name: str, parts: Sequence[EpisodeSource]):
        self.name, self.profile = name, parts[0].profile
        self._index = [(part, index) for part in parts for index in range(len(part))]

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, index: int) -> Episode:
        part, position = self._index[index]
        return part[position]


def open_dataset(path: str | Path) -> EpisodeSource:
    """RLDS, LeRobot v3, CALVIN or LIBERO HDF5, by its own path or that of a folder which holds no other."""
    path = Path(path).expanduser()
    found = {each: reader for each in walk(path) if (reader := _reader_of(each))}
    if not found:
        raise InputError(f"{path} holds no RLDS, LeRobot v3, CALVIN or LIBERO dataset.")
    if len(found) > 1 and set(found.values()) not in ({LiberoFile}, {CalvinFolder}):
        raise InputError(f"{path} holds several datasets. Name one of: {', '.join(map(str, found))}.")
    parts = [reader(each) for each, reader in found.items()]
    return parts[0] if len(parts) == 1 else _Joined(path.resolve().name, parts)
