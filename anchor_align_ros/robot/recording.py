"""A profile's `recording` section: where bags hold what the live topics do not."""

from typing import Annotated

from pydantic import Field

from anchor_align_ros.names import COMMAND_TOPIC
from anchor_align_ros.robot.arms import GripperJoint
from anchor_align_ros.robot.fields import Name, Number, Section, Topic


class MessageField(Section):
    """One number in a message of any type."""

    topic: Topic
    field: Annotated[str, Field(pattern=r"^[A-Za-z]\w*(\.[A-Za-z]\w*|\[\d+\])*$")]
    scale: Number = 1


class Recording(Section):
    command_topic: Topic = COMMAND_TOPIC
    pose_command_topics: tuple[Topic, ...] = ()
    grippers: tuple[GripperJoint, ...] = ()
    fields: dict[Name, MessageField] = Field(default_factory=dict)
