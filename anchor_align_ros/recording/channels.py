"""Which named numbers each topic of a bag gives."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from anchor_align_ros.names import COMMAND_PREFIX
from anchor_align_ros.observation.streams import joint_readings, pose_readings
from anchor_align_ros.recording.topics import arms_of, bag_topic, gripper_command_topics, pose_command_topics
from anchor_align_ros.robot.arms import GripperJoint
from anchor_align_ros.robot.profile import Profile, RobotProfile, pose_channels
from anchor_align_ros.robot.recording import MessageField

Extractor = Callable[[Any], Mapping[str, float]]


def extractors_of(profile: Profile) -> dict[str, list[Extractor]]:
    """By topic. Commands get the names under which the arm node publishes its own, with grippers from 0 to 1."""
    extractors: dict[str, list[Extractor]] = defaultdict(list)
    extractors[bag_topic(profile.state.topic)].append(_joints)
    extractors[bag_topic(profile.recording.command_topic)].append(partial(_joint_commands, _command_names(profile)))
    for index, arm in enumerate(arms_of(profile)):
        if arm.pose_topic:
            extractors[bag_topic(arm.pose_topic)].append(partial(pose_readings, arm.name))
        extractors[bag_topic(pose_command_topics(profile)[index])].append(
            partial(pose_readings, COMMAND_PREFIX + arm.name)
        )
        topic, channel = gripper_command_topics(profile)[index], profile.action.channels[profile.gripper_indices[index]]
        extractors[bag_topic(topic)].append(
            partial(_field, COMMAND_PREFIX + channel, MessageField(topic=topic, field="data"))
        )
    # A topic that the profile explains field by field is read in no other way.
    explained: dict[str, list[Extractor]] = defaultdict(list)
    for channel, field in profile.recording.fields.items():
        explained[bag_topic(field.topic)].append(partial(_field, channel, field))
    return extractors | explained


def command_channels(profile: Profile, recorded: Collection[str]) -> list[str]:
    """The best of the recorded ways to say where the arms were sent, or none. Grippers are another matter."""
    choices = [[name for index, name in enumerate(profile.action.channels) if index not in profile.gripper_indices]]
    if isinstance(profile, RobotProfile) and profile.action.space != "joints":
        joints = [name for name in profile.robot.channel_names(of_joints=True) if not name.endswith("gripper")]
        choices += [joints, [name for arm in profile.robot.arms for name in pose_channels(arm.name)]]
    prefixed = ([COMMAND_PREFIX + name for name in names] for names in choices)
    return next((names for names in prefixed if set(names) <= set(recorded)), [])


def _joints(message: Any) -> dict[str, float]:
    return joint_readings(message.name, message.position)


def _field(channel: str, field: MessageField, message: Any) -> dict[str, float]:
    for part in re.findall(r"\w+", field.field):
        message = message[int(part)] if part.isdigit() else getattr(message, part)
    return {channel: float(message) * field.scale}


def _command_names(profile: Profile) -> dict[str, tuple[str, GripperJoint | None]]:
    """A teleoperation names the robot's own joints, in their own units."""
    if not isinstance(profile, RobotProfile):
        grippers = {gripper.joint: gripper for gripper in profile.recording.grippers}
        return {name: (name, grippers.get(name)) for name in profile.action.channels}
    arms, channels = profile.robot.arms, profile.robot.channel_names(of_joints=True)
    names: dict[str, tuple[str, GripperJoint | None]] = {}
    for index, arm in enumerate(arms):
        *joints, opening = channels[index * len(channels) // len(arms) : (index + 1) * len(channels) // len(arms)]
        names |= {joint: (channel, None) for joint, channel in zip(arm.joints, joints, strict=False)}
        for gripper in (*profile.recording.grippers[index : index + 1], arm.gripper):
            names[gripper.joint] = opening, gripper
    return names


def _joint_commands(names: Mapping[str, tuple[str, GripperJoint | None]], message: Any) -> dict[str, float]:
    if hasattr(message, "points"):  # a JointTrajectory
        given = joint_readings(message.joint_names, message.points[-1].positions if message.points else ())
    else:
        given = _joints(message)
    commands = {name: value for name, value in given.items() if name.startswith(COMMAND_PREFIX)}
    for name in given.keys() & names.keys():
        channel, gripper = names[name]
        commands[COMMAND_PREFIX + channel] = gripper.opening(given[name]) if gripper else given[name]
    return commands
