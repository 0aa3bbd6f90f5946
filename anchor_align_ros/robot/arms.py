"""A profile's `robot` section: the arms, where they stand, and what drives them."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from anchor_align_ros.robot.fields import Channels, Name, Number, Section, Topic, Vector, distinct

POSE_CHANNELS = ("x", "y", "z", "rx", "ry", "rz")


class Placement(Section):
    xyz_m: Vector = (0, 0, 0)
    rpy_rad: Vector = (0, 0, 0)


class Joint(Placement):
    axis: Vector
    range_rad: tuple[Number, Number]

    @model_validator(mode="after")
    def _can_turn(self) -> Self:
        if not any(self.axis) or self.range_rad[0] >= self.range_rad[1]:
            raise ValueError("a joint needs an axis that is not zero, and a range from low to high")
        return self


class ArmModel(Section):
    """A chain of turning joints, each placed in the link before it, as in a URDF."""

    name: Name
    joints: tuple[Joint, ...] = Field(min_length=3)
    tool: Placement


class GripperJoint(Section):
    """Where the gripper's opening is found on the state topic."""

    joint: Name
    closed: Number = 0
    open: Number = 1

    @model_validator(mode="after")
    def _ends_differ(self) -> Self:
        if self.closed == self.open:
            raise ValueError("closed and open must differ")
        return self

    def opening(self, reading: Any) -> Any:
        """From 0 closed to 1 open, and beyond for a reading that is."""
        return (reading - self.closed) / (self.open - self.closed)

    def reading(self, opening: Any) -> Any:
        return self.closed + opening * (self.open - self.closed)


class Arm(Section):
    name: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
    joints: Channels | tuple[()] = ()
    gripper: GripperJoint
    base: Placement = Placement()
    pose_topic: Topic | None = None
    home: tuple[Number, ...]  # joint angles; without a model, a position and a rotation vector
    park: tuple[Number, ...] | None = None


class XArmSettings(Section):
    type: Literal["xarm"]
    namespace: Topic = "xarm"


class YamSettings(Section):
    type: Literal["yam"]
    can_interfaces: Channels
    python: Name | None = None


class ServoSettings(Section):
    type: Literal["servo"]
    node: Topic = "servo_node"
    planning_frame: Name
    trajectory_topic: Topic
    xarm_namespace: Topic | None = None


class Robot(Section):
    model: ArmModel | None
    arms: tuple[Arm, ...] = Field(min_length=1, max_length=2)
    driver: XArmSettings | YamSettings | ServoSettings = Field(discriminator="type")
    homing: Literal["direct", "moveit"] = "direct"

    @model_validator(mode="after")
    def _arms_fit_the_model(self) -> Self:
        distinct(tuple(arm.name for arm in self.arms))
        size = len(self.model.joints) if self.model else len(POSE_CHANNELS)
        for arm in self.arms:
            if self.model is None and (arm.pose_topic is None or arm.joints or self.homing == "moveit"):
                raise ValueError("without a model, an arm needs a pose_topic, no joints and direct homing")
            for field in ("joints", "home", "park") if self.model else ("home", "park"):
                if (values := getattr(arm, field)) is not None and len(values) != size:
                    raise ValueError(f"{field} of the arm {arm.name!r} has {len(values)} values, and needs {size}")
        return self

    @model_validator(mode="after")
    def _driver_fits_the_arms(self) -> Self:
        driver = self.driver
        if driver.type != "servo":
            if any(arm.pose_topic for arm in self.arms):
                raise ValueError(f"the {driver.type} driver takes the pose from the joints, so remove pose_topic")
            if self.model is None or len(self.model.joints) != (7 if driver.type == "xarm" else 6):
                raise ValueError(f"the {driver.type} driver needs the model of its own kind of arm")
        if driver.type == "yam":
            if len(driver.can_interfaces) != len(self.arms):
                raise ValueError("driver.can_interfaces needs one name for each arm, in the arms' order")
            if any(arm.park is None for arm in self.arms):
                raise ValueError("a YAM has no brakes, so each arm needs a park pose")
        if len(self.arms) > 1 and (driver.type != "yam" or self.homing == "moveit"):
            raise ValueError("two arms need the yam driver and direct homing")
        return self

    def channel_names(self, of_joints: bool) -> tuple[str, ...]:
        """The names of a state's or an action's numbers: each arm's joints or pose, then its gripper."""
        names: tuple[str, ...] = POSE_CHANNELS
        if of_joints and self.model:
            names = tuple(f"joint{index + 1}" for index in range(len(self.model.joints)))
        prefixes = [f"{arm.name}_" for arm in self.arms] if len(self.arms) > 1 else [""]
        return tuple(prefix + name for prefix in prefixes for name in (*names, "gripper"))
