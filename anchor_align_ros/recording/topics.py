"""The topics that recording writes and conversion reads, beyond the cameras."""

from anchor_align_ros.names import GRIPPER_TOPIC, gripper_command_topic, pose_command_topic
from anchor_align_ros.robot.arms import Arm
from anchor_align_ros.robot.profile import Profile, RobotProfile


def bag_topic(topic: str) -> str:
    """A bag holds the profile's topics as they are in the root namespace."""
    return f"/{topic.lstrip('/')}"


def arms_of(profile: Profile) -> tuple[Arm, ...]:
    return profile.robot.arms if isinstance(profile, RobotProfile) else ()


def pose_command_topics(profile: Profile) -> list[str]:
    """One for each arm."""
    given = profile.recording.pose_command_topics
    return [
        given[index] if index < len(given) else pose_command_topic(arm.name)
        for index, arm in enumerate(arms_of(profile))
    ]


def gripper_command_topics(profile: Profile) -> list[str]:
    """One for each arm."""
    arms = arms_of(profile)
    return [GRIPPER_TOPIC] if len(arms) == 1 else [gripper_command_topic(arm.name) for arm in arms]


def motion_topics(profile: Profile) -> list[str]:
    """All that may say where an arm is or was sent."""
    topics = [
        profile.state.topic,
        *(arm.pose_topic for arm in arms_of(profile) if arm.pose_topic),
        profile.recording.command_topic,
        *pose_command_topics(profile),
        *gripper_command_topics(profile),
        *(field.topic for field in profile.recording.fields.values()),
    ]
    return list(dict.fromkeys(topics))
