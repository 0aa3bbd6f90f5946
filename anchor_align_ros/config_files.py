"""Finds and reads the YAML files that users write, each of which may extend another."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from anchor_align_ros.errors import InputError, unknown

CONFIG_FOLDER = Path(__file__).parent / "config"


def find_config(kind: str, shipped_folder: str, name_or_path: str, folder: Path = Path()) -> Path:
    shipped = {path.stem: path for path in (CONFIG_FOLDER / shipped_folder).glob("*.yaml")}
    path = shipped.get(name_or_path, folder / os.path.expanduser(name_or_path))
    if not path.is_file():
        raise unknown(f"{kind} name or file", name_or_path, shipped)
    return path


def parse_yaml(text: bytes | str, source: object) -> Any:
    try:
        return yaml.load(text, _UniqueKeyLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{source} is not valid YAML: {error}") from None


def read_yaml(path: Path) -> Any:
    return parse_yaml(path.read_bytes(), path)


def read_with_bases(
    kind: str, path: Path, read: Callable[[Path], Any] = read_yaml, extended_by: tuple[Path, ...] = ()
) -> Any:
    if path.resolve() in extended_by:
        raise InputError(f"{path} extends itself. Name another {kind} under extends.")
    fields = read(path)
    if not isinstance(fields, dict) or "extends" not in fields:
        return fields
    base = find_config(kind, f"{kind}s", str(fields.pop("extends")), path.parent)
    return merged(read_with_bases(kind, base, read, (*extended_by, path.resolve())), {"name": path.stem} | fields)


def merged(base: Any, changes: Any) -> Any:
    """Mappings merge key by key. Lists, and a mapping of another type, such as a driver, are replaced whole."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    if changes.get("type") not in (None, base.get("type")):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML lets the last of two equal keys win, which would hide a limit that the user set."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} stands twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)
