"""Entry points, through which other packages add commands, benchmarks and experts."""

from functools import cache
from importlib.metadata import entry_points
from typing import Any

from anchor_align_ros.errors import unknown


@cache
def _group(kind: str) -> Any:
    """Each search reads every installed package's metadata."""
    return entry_points(group=f"anchor_align_ros.{kind}s")


def plugin_names(kind: str) -> list[str]:
    return sorted(_group(kind).names)


def load_plugin(kind: str, name: str) -> Any:
    """Imports what the entry point group `anchor_align_ros.<kind>s` holds under `name`."""
    group = _group(kind)
    if name not in group.names:
        raise unknown(kind, name, group.names)
    return group[name].load()
