"""episodes.jsonl: one line for each simulated episode or robot trial."""

import fcntl
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from anchor_align_ros.errors import InputError

FORMAT_VERSION = 1


class EpisodeLog:
    """It has one writer at a time, and each line is on the disk before `add` returns."""

    def __init__(self, folder: Path):
        self.path = folder / "episodes.jsonl"
        self._file = self.path.open("a+b")
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise InputError(f"Another run is writing to {folder}. Name another folder.") from None
        self._file.seek(0)
        earlier = self._file.read()
        self.count = sum(bool(line.strip()) for line in earlier.splitlines())
        if earlier and not earlier.endswith(b"\n"):  # as an editor may save it
            self._file.write(b"\n")

    def add(self, record: Mapping[str, Any]) -> None:
        self._file.write(json.dumps({"format_version": FORMAT_VERSION, **record}).encode() + b"\n")
        self._file.flush()
        os.fsync(self._file.fileno())
        self.count += 1

    def close(self) -> None:
        self._file.close()
