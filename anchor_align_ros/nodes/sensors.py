"""Subscribes to a profile's cameras and joint states, in whatever form they are published."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image, JointState

from anchor_align_ros.errors import GraphError
from anchor_align_ros.names import COMMAND_TOPIC
from anchor_align_ros.nodes.follower import Follower, camera_topics
from anchor_align_ros.robot.profile import Profile, RobotProfile, pose_channels

_IMAGE_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}
_STATE_TYPES = {"sensor_msgs/msg/JointState": JointState}
_POSE_TYPES = {"geometry_msgs/msg/PoseStamped": PoseStamped}


class Sensors:
    def __init__(
        self,
        node: Node,
        profile: Profile,
        on_image: Callable[[str, Any], None] | None,
        on_joint_state: Callable[[JointState], None],
        on_pose: Callable[[str, PoseStamped], None],
        with_commands: bool = False,
    ):
        self._node, self._profile = node, profile
        self._followers = [Follower(node, [profile.state.topic], _STATE_TYPES.get, on_joint_state)]
        if with_commands:
            self._followers.append(Follower(node, [COMMAND_TOPIC], _STATE_TYPES.get, on_joint_state))
        arms = profile.robot.arms if isinstance(profile, RobotProfile) else ()
        self._pose_topics = {arm.name: arm.pose_topic for arm in arms if arm.pose_topic}
        for arm, topic in self._pose_topics.items():
            self._followers.append(Follower(node, [topic], _POSE_TYPES.get, partial(on_pose, arm)))
        if on_image is not None:
            for camera in profile.cameras:
                topics = camera_topics(node, camera.topic)
                self._followers.append(Follower(node, topics, _IMAGE_TYPES.get, partial(on_image, camera.name)))

    def follow_publishers(self) -> None:
        for follower in self._followers:
            follower.follow()

    def close(self) -> None:
        for follower in self._followers:
            follower.close()

    def explain_silence(self, silent: Collection[str]) -> GraphError:
        """The error for cameras and state channels that never sent anything."""
        resolve = self._node.resolve_topic_name
        cameras = [
            f"the camera {camera.name!r} on {resolve(camera.topic)}"
            for camera in self._profile.cameras
            if camera.name in silent
        ]
        poses = [resolve(topic) for arm, topic in self._pose_topics.items() if pose_channels(arm)[0] in silent]
        if cameras:
            missing, kind, types = " or ".join(cameras), "Image", _IMAGE_TYPES
        elif poses:
            missing, kind, types = f"the pose on {' or '.join(poses)}", "Pose", _POSE_TYPES
        else:
            missing = f"the state channels {', '.join(silent)} on {resolve(self._profile.state.topic)}"
            kind, types = "Joint-state", _STATE_TYPES
        existing = [
            topic
            for topic, names in sorted(self._node.get_topic_names_and_types())
            if types.keys() & names and self._node.count_publishers(topic)
        ]
        return GraphError(
            f"Nothing has arrived for {missing}. {kind} topics that exist: {', '.join(existing) or 'none'}. "
            "Start the driver, or correct the profile."
        )
