"""Where a bag's demonstrations begin and end."""

import re
from dataclasses import dataclass
from typing import Any

from anchor_align_ros.errors import InputError
from training.conversion.tracks import Track

_WORDS = {
    "start": ("start", "begin", "true"),
    "stop": ("stop", "end", "done", "keep", "success", "false"),
    "discard": ("discard", "abort", "fail", "failed", "failure"),
}


@dataclass(frozen=True)
class Window:
    start_ns: int
    end_ns: int
    is_discarded: bool = False


def _meaning(value: Any) -> str:
    """A message that is neither text nor a Bool, such as an Empty or a number, starts the next episode."""
    if not isinstance(value, str | bool):
        return "start"
    text = str(value)
    said = set(re.findall("[a-z]+", text.lower()))
    if len(meanings := [meaning for meaning, words in _WORDS.items() if said & set(words)]) == 1:
        return meanings[0]
    known = ", ".join(word for words in _WORDS.values() for word in words)
    raise InputError(f"A marker says {text[:40]!r}. It must have one of the words {known}.")


def windows_between(markers: Track, first_ns: int, last_ns: int) -> list[Window]:
    """One that is still open runs to the bag's end. A Bool or a number may be repeated, and counts when it changes."""
    windows: list[Window] = []
    start_ns, last_value = None, None
    for stamp_ns, value in zip(markers.stamps_ns.tolist(), markers.values, strict=True):
        if isinstance(value, int | float) and value == last_value:
            continue
        meaning, last_value = _meaning(value), value
        if start_ns is not None:
            windows.append(Window(start_ns, stamp_ns - 1, meaning == "discard"))
        elif meaning == "discard" and windows:  # a verdict after the stop
            windows[-1] = Window(windows[-1].start_ns, windows[-1].end_ns, is_discarded=True)
        start_ns = max(stamp_ns, first_ns) if meaning == "start" else None
    return windows + ([] if start_ns is None else [Window(start_ns, last_ns)])
