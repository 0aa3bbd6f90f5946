"""Finds and reads profiles."""

from pathlib import Path
from typing import Any

from anchor_align_ros.config_files import find_config, read_with_bases, read_yaml
from anchor_align_ros.errors import InputError, validating
from anchor_align_ros.robot.profile import Profile, RobotProfile, profile_class


def load_profile(name_or_path: str | Path) -> Profile:
    """Reads a shipped profile by its name, or any other by its path."""
    path = find_config("profile", "profiles", str(name_or_path))
    fields = read_with_bases("profile", path, _read_with_arm_model)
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


def _read_with_arm_model(path: Path) -> Any:
    fields = read_yaml(path)
    robot = fields.get("robot") if isinstance(fields, dict) else None
    if isinstance(robot, dict) and isinstance(robot.get("model"), str):
        robot["model"] = read_yaml(find_config("arm model", "arms", robot["model"], path.parent))
    return fields
