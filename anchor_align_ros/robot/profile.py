"""The profile: what a robot's or benchmark's cameras, state and actions mean. docs/profiles.md explains each field."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from anchor_align_ros.errors import CheckpointError
from anchor_align_ros.robot.arms import Robot
from anchor_align_ros.robot.fields import Channels, Name, Positive, Section, Topic, Vector, distinct
from anchor_align_ros.robot.limits import ArmLimits, Limits, Playback
from anchor_align_ros.robot.recording import Recording

Rotation = Literal["rotation_vector", "euler_xyz", "none"]


def _quoted(serial: Any) -> Any:
    if isinstance(serial, int):
        raise ValueError("put it in quotes, or YAML may read a leading zero as another number")
    return serial


class Camera(Section):
    name: Name
    topic: Topic
    serial: Annotated[Annotated[str, Field(pattern=r"^[0-9A-Za-z]+$")] | None, BeforeValidator(_quoted)] = None


class State(Section):
    topic: Topic
    space: Literal["named", "end_effector_pose", "joints"] = "named"
    channels: Channels
    units: Literal["si"]
    frame: Name
    rotation: Rotation


class Action(Section):
    topic: Topic
    space: Literal["end_effector_delta", "end_effector_pose", "joints"]
    channels: Channels
    units: Literal["si", "controller"]
    frame: Name
    rotation: Rotation
    gripper: Literal["0_closed_1_open"]
    source: Literal["measured", "commanded"] = "measured"


class Profile(Section):
    """By itself it serves a benchmark that has its own controller."""

    format_version: Literal[1]
    name: Name
    rate_hz: Positive
    cameras: tuple[Camera, ...] = Field(min_length=1)
    state: State
    action: Action
    limits: Limits
    image_size_px: int | None = Field(default=None, ge=16, le=1024)
    recording: Recording = Recording()

    @model_validator(mode="after")
    def _names_and_topics_differ(self) -> Self:
        distinct(self.camera_names + self.sensor_channels)
        distinct((*tuple(part.topic for part in self.cameras), self.state.topic, self.action.topic))
        distinct(tuple(camera.serial for camera in self.cameras if camera.serial))
        return self

    @property
    def camera_names(self) -> tuple[str, ...]:
        return tuple(camera.name for camera in self.cameras)

    @property
    def sensor_channels(self) -> tuple[str, ...]:
        """The readings that make a state."""
        return self.state.channels

    @property
    def gripper_indices(self) -> list[int]:
        """Where the grippers stand in an action."""
        declared = [gripper.joint for gripper in self.recording.grippers]
        channels = self.action.channels
        return [index for index, name in enumerate(channels) if name.endswith("gripper") or name in declared]

    def check_same_meaning(self, trained_for: "Profile | None") -> None:
        """Refuses a checkpoint trained for other cameras, state or actions. Topics and limits may differ."""
        if trained_for is None:
            raise CheckpointError(
                "The checkpoint does not say what its actions mean, and its statistics are not LIBERO's. "
                "Give it a profile in anchor_align.json (docs/policy.md)."
            )
        if difference := self.difference_from(trained_for):
            raise CheckpointError(
                f"The checkpoint was trained with {difference}. Use a checkpoint that was trained for this profile."
            )

    def difference_from(self, other: "Profile") -> str | None:
        """The first field that means something else there."""
        ours, theirs = self._meaning(), other._meaning()
        for field in ours | theirs:
            if ours.get(field) != theirs.get(field):
                return f"{field} = {theirs.get(field)!r}, but the profile {self.name!r} has {ours.get(field)!r}"
        return None

    def _meaning(self) -> dict[str, Any]:
        meaning: dict[str, Any] = {"rate_hz": self.rate_hz, "cameras": self.camera_names}
        for section in ("state", "action"):
            # The checkpoint's own action source is followed, so a robot's may differ.
            for field, value in getattr(self, section).model_dump(exclude={"topic", "source"}).items():
                meaning[f"{section}.{field}"] = value
        return meaning


def pose_channels(arm_name: str) -> tuple[str, ...]:
    """The names under which a pose topic's numbers join the other readings."""
    return tuple(f"{arm_name}.pose.{part}" for part in ("x", "y", "z", "qx", "qy", "qz", "qw"))


class RobotProfile(Profile):
    """A profile for arms that the arm node drives."""

    robot: Robot
    limits: ArmLimits
    playback: Playback = Playback()
    zero_rotation_rpy_rad: Vector = (0, 0, 0)

    @model_validator(mode="before")
    @classmethod
    def _name_the_channels(cls, fields: Any) -> Any:
        """Their order is fixed, so a list that the user reordered must not pass for a new layout."""
        try:
            robot = Robot.model_validate(fields["robot"])
        except (ValueError, KeyError, TypeError):
            return fields  # validating the fields names the cause
        named = dict(fields)
        for key in ("state", "action"):
            if isinstance(section := fields.get(key), dict):
                names = robot.channel_names(of_joints=section.get("space") == "joints")
                if section.get("channels", names) not in (names, list(names)):
                    raise ValueError(f"a robot's {key}.channels are {list(names)}, so leave them out")
                named[key] = section | {"channels": names}
        return named

    @field_validator("state", "action")
    @classmethod
    def _space_suits_an_arm(cls, section: State | Action) -> State | Action:
        if section.space == "named" or section.units != "si":
            raise ValueError("a robot's needs si units, and a space of joints or of the end effector")
        if (section.space == "joints") != (section.rotation == "none"):
            raise ValueError("rotation must be none for joints, and a convention for the end effector")
        return section

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if self.playback.replan_s > self.limits.chunk_timeout_s / 1.5:
            raise ValueError("limits.chunk_timeout_s must be at least 1.5 times playback.replan_s")
        if self.robot.model is None and "joints" in (self.state.space, self.action.space):
            raise ValueError("a space of joints needs robot.model")
        if self.state.frame != self.action.frame:
            raise ValueError("state.frame and action.frame must be one frame, in which the bases are placed")
        return self

    @property
    def sensor_channels(self) -> tuple[str, ...]:
        names: tuple[str, ...] = ()
        for arm in self.robot.arms:
            names += arm.joints + (pose_channels(arm.name) if arm.pose_topic else ()) + (arm.gripper.joint,)
        return names

    def _meaning(self) -> dict[str, Any]:
        model = self.robot.model
        robot = {"robot.model": model and model.name, "zero_rotation_rpy_rad": self.zero_rotation_rpy_rad}
        return super()._meaning() | robot


def profile_class(fields: Any) -> type[Profile]:
    has_robot = "robot" in fields if isinstance(fields, dict) else isinstance(fields, RobotProfile)
    return RobotProfile if has_robot else Profile


# For a profile stored inside another file.
StoredProfile = Annotated[
    Annotated[Profile, Tag("Profile")] | Annotated[RobotProfile, Tag("RobotProfile")],
    Discriminator(lambda fields: profile_class(fields).__name__),
]
