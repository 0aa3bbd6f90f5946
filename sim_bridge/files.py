"""Result files, each either whole or absent."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from anchor_align_ros.durable import replacing
from anchor_align_ros.episode_log import parse_record

SETTINGS_FILE, SUMMARY_FILE = "settings.json", "summary.json"


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=1) + "\n")


def read_versioned(path: Path) -> dict[str, Any]:
    return parse_record(path.read_bytes(), str(path))
