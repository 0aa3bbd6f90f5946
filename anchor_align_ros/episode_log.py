"""episodes.jsonl: one line for each simulated episode or robot trial."""

import fcntl
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from anchor_align_ros.errors import InputError

FORMAT_VERSION = 1
_FIELDS = {"task": int, "episode": int, "seed": int, "instruction": str, "success": bool}


def parse_record(text: bytes, source: str) -> dict[str, Any]:
    try:
        record = json.loads(text)
    except ValueError as error:
        raise InputError(f"{source} is not JSON ({error}). Mend it, or remove it.") from None
    if not isinstance(record, dict) or record.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{source} does not have format version {FORMAT_VERSION}. Update anchor_align_ros.")
    return record


def _is_cut(last_line: bytes) -> bool:
    """By a full disk or a power cut, in the middle of `add`."""
    return last_line.startswith(b"{") and not last_line.rstrip().endswith(b"}")


def read_episodes(folder: Path) -> list[dict[str, Any]]:
    path, records = folder / "episodes.jsonl", []
    *lines, last = (path.read_bytes() if path.exists() else b"").split(b"\n")
    for number, line in enumerate(lines if _is_cut(last) else [*lines, last], 1):
        if line.strip():
            records.append(record := parse_record(line, source := f"Line {number} of {path}"))
            if wrong := [key for key, kind in _FIELDS.items() if not isinstance(record.get(key), kind)]:
                raise InputError(f"{source} has no valid {wrong[0]!r}. Mend it, or remove it.")
    return records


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
        if earlier and not earlier.endswith(b"\n"):
            if _is_cut(last := earlier.rpartition(b"\n")[2]):
                self._file.truncate(len(earlier) - len(last))
                self.count -= 1
            else:  # as an editor may save it
                self._file.write(b"\n")

    def add(self, record: Mapping[str, Any]) -> None:
        self._file.write(json.dumps({"format_version": FORMAT_VERSION, **record}).encode() + b"\n")
        self._file.flush()
        os.fsync(self._file.fileno())
        self.count += 1

    def close(self) -> None:
        self._file.close()
