"""Result files, each either whole or absent."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from anchor_align_ros.episode_log import parse_record

SETTINGS_FILE, SUMMARY_FILE = "settings.json", "summary.json"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write to, which takes `path`'s place only when it is on the disk."""
    draft = path.with_name(f".{path.name}.part")
    try:
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=1) + "\n")


def read_versioned(path: Path) -> dict[str, Any]:
    return parse_record(path.read_bytes(), str(path))
