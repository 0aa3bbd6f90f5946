"""Finds and reads profiles."""

import os
from pathlib import Path
from typing import Any

import yaml

from anchor_align_ros.errors import InputError, unknown, validating
from anchor_align_ros.robot.profile import Profile, RobotProfile, profile_class

CONFIG_FOLDER = Path(__file__).parents[1] / "config"


def load_profile(name_or_path: str | Path) -> Profile:
    """Reads a shipped profile by its name, or any other by its path."""
    path = _find("profile", "profiles", str(name_or_path), Path())
    fields = _read_with_bases(path, ())
    with validating(str(path)):
        return profile_class(fields).model_validate(fields)


def load_robot_profile(name_or_path: str | Path) -> RobotProfile:
    profile = load_profile(name_or_path)
    if not isinstance(profile, RobotProfile):
        raise InputError(
            f"The profile {profile.name!r} has no robot section and no motion limits, so it cannot drive an arm. "
            "Use xarm7, xarm7_joints or yam_bimanual, or extend one of them (docs/profiles.md)."
        )
    return profile


def _find(kind: str, shipped_folder: str, name_or_path: str, folder: Path) -> Path:
    shipped = {path.stem: path for path in (CONFIG_FOLDER / shipped_folder).glob("*.yaml")}
    path = shipped.get(name_or_path, folder / os.path.expanduser(name_or_path))
    if not path.is_file():
        raise unknown(f"{kind} name or file", name_or_path, shipped)
    return path


def _read(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), _UniqueKeyLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None


def _read_with_bases(path: Path, extended_by: tuple[Path, ...]) -> Any:
    if path.resolve() in extended_by:
        raise InputError(f"{path} extends itself. Name another profile under extends.")
    fields = _read(path)
    if not isinstance(fields, dict):
        return fields
    if isinstance(robot := fields.get("robot"), dict) and isinstance(robot.get("model"), str):
        robot["model"] = _read(_find("arm model", "arms", robot["model"], path.parent))
    if "extends" not in fields:
        return fields
    base = _find("profile", "profiles", str(fields.pop("extends")), path.parent)
    return _merged(_read_with_bases(base, (*extended_by, path.resolve())), {"name": path.stem} | fields)


def _merged(base: Any, changes: Any) -> Any:
    """Mappings merge key by key. Lists, and a driver of another type, are replaced whole."""
    if not (isinstance(base, dict) and isinstance(changes, dict)) or changes.get("type") not in (
        None,
        base.get("type"),
    ):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML lets the last of two equal keys win, which would hide a limit that the user set."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} stands twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)
