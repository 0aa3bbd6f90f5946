"""The profile: what a robot's or benchmark's cameras, state and actions mean."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, model_validator

from anchor_align_ros.errors import CheckpointError, InputError, unknown, validating

CONFIG_FOLDER = Path(__file__).parents[1] / "config"


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"{repeated[0]!r} stands twice")
    return names


def _valid_topic(topic: str) -> str:
    parts = topic.removeprefix("/").split("/")
    if not all(part.isascii() and part.isidentifier() for part in parts):
        raise ValueError("a topic is words of letters, digits and underscores, joined by single slashes")
    return topic


Name = Annotated[str, StringConstraints(min_length=1)]
Topic = Annotated[str, AfterValidator(_valid_topic)]
Channels = Annotated[tuple[Name, ...], Field(min_length=1), AfterValidator(_distinct)]
Rotation = Literal["rotation_vector", "euler_xyz", "none"]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Camera(_Section):
    name: Name
    topic: Topic


class State(_Section):
    topic: Topic
    channels: Channels
    units: Literal["si"]
    frame: Name
    rotation: Rotation


class Action(_Section):
    topic: Topic
    space: Literal["end_effector_delta"]
    channels: Channels
    units: Literal["si", "controller"]
    frame: Name
    rotation: Rotation
    gripper: Literal["0_closed_1_open"]


class Limits(_Section):
    max_age_s: float = Field(gt=0)
    max_skew_s: float = Field(ge=0)


class Profile(_Section):
    """docs/profiles.md explains each field."""

    format_version: Literal[1]
    name: Name
    rate_hz: float = Field(gt=0)
    cameras: tuple[Camera, ...] = Field(min_length=1)
    state: State
    action: Action
    limits: Limits

    @model_validator(mode="after")
    def _names_and_topics_differ(self) -> Self:
        _distinct(self.camera_names + self.state.channels)
        _distinct((*tuple(part.topic for part in self.cameras), self.state.topic, self.action.topic))
        return self

    @property
    def camera_names(self) -> tuple[str, ...]:
        return tuple(camera.name for camera in self.cameras)

    def check_same_meaning(self, trained_for: "Profile | None") -> None:
        """Refuses a checkpoint trained for other cameras, state or actions. Topics and limits may differ."""
        if trained_for is None:
            raise CheckpointError(
                "The checkpoint does not say what its actions mean, and its statistics are not LIBERO's. "
                "Give it a profile in anchor_align.json (docs/policy.md)."
            )
        for (field, ours), (_, theirs) in zip(self._meaning(), trained_for._meaning(), strict=True):
            if ours != theirs:
                raise CheckpointError(
                    f"The checkpoint was trained with {field} = {theirs!r}, but the profile {self.name!r} "
                    f"has {ours!r}. Use a checkpoint that was trained for this profile."
                )

    def _meaning(self) -> Iterator[tuple[str, Any]]:
        yield "rate_hz", self.rate_hz
        yield "cameras", self.camera_names
        for section in ("state", "action"):
            for field, value in getattr(self, section).model_dump(exclude={"topic"}).items():
                yield f"{section}.{field}", value


def load_profile(name_or_path: str | Path) -> Profile:
    """Reads a shipped profile by its name, or any other by its path."""
    shipped = {path.stem: path for path in (CONFIG_FOLDER / "profiles").glob("*.yaml")}
    path = shipped.get(str(name_or_path), Path(os.path.expanduser(name_or_path)))
    if not path.is_file():
        raise unknown("profile name or file", str(name_or_path), shipped)
    try:
        fields = yaml.load(path.read_bytes(), _UniqueKeyLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    with validating(str(path)):
        return Profile.model_validate(fields)


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML lets the last of two equal keys win, which would hide a limit that the user set."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} stands twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)
