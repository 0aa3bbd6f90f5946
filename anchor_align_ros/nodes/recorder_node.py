"""The recorder: a profile's topics in, one bag for each episode out. It publishes nothing, and commands nothing."""

import time
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.serialization import deserialize_message
from std_msgs.msg import String
from std_srvs.srv import Trigger

from anchor_align_ros.drivers import xarm_codes
from anchor_align_ros.drivers.transport import Peer, Transport
from anchor_align_ros.drivers.xarm_gripper import XArmGripper
from anchor_align_ros.errors import AnchorAlignError, InputError
from anchor_align_ros.names import INSTRUCTION_TOPIC, RECORDER_NODE
from anchor_align_ros.nodes.follower import Follower, camera_topics
from anchor_align_ros.nodes.parameters import declare_parameters, read_parameters
from anchor_align_ros.nodes.process import ros_node
from anchor_align_ros.nodes.recorder_keys import RecorderKeys
from anchor_align_ros.nodes.robot_options import RecorderParameters
from anchor_align_ros.nodes.ros_transports import XArmTransport
from anchor_align_ros.recording.bag_writer import jazzy_types
from anchor_align_ros.recording.session import RecordingSession
from anchor_align_ros.recording.takes import Takes
from anchor_align_ros.recording.topics import motion_topics
from anchor_align_ros.robot.profile import RobotProfile
from anchor_align_ros.robot.profile_files import load_profile
from anchor_align_ros.signals import note_stop_signals

_QUEUE_DEPTH = 200  # rides out a disk that stalls
_TICK_S, _WATCH_S, _PATIENCE_S = 0.02, 0.2, 5.0


@cache
def _standard_type(name: str) -> type | None:
    """A bag carries each type's definition, and we have only those of ROS 2's own packages."""
    package, _, message = name.partition("/msg/")
    return getattr(import_module(f"{package}.msg"), message) if name in jazzy_types().fielddefs else None


class RecorderNode(Node):
    def __init__(self, open_xarm: Callable[[Node, str], Transport] = XArmTransport, **node_options: Any):
        super().__init__(RECORDER_NODE, **node_options)
        declare_parameters(self, RecorderParameters, read_only=True)
        parameters = read_parameters(self, RecorderParameters)
        self._profile = profile = load_profile(parameters.profile)
        self._session = RecordingSession(profile, Takes(parameters.out), parameters.instruction, parameters.no_grasp)
        self._keys = RecorderKeys(self._session, self.stamp_ns)
        self._followers: dict[str, Follower] = {}
        for camera in profile.cameras:
            self._follow(camera_topics(self, camera.topic), partial(self._on_frame, camera.name, camera.topic))
        for topic in motion_topics(profile):
            self._follow([topic], partial(self._on_motion, topic))
        self.create_subscription(String, INSTRUCTION_TOPIC, self._on_instruction, 10)
        for request in ("start", "keep", "discard"):
            self.create_service(Trigger, f"{RECORDER_NODE}/{request}", partial(self._on_request, request))
        self._gripper: XArmGripper | None = None
        self._gripper_problem = ""
        self._open_gripper(open_xarm)
        self._quiet_until_s = time.monotonic() + _PATIENCE_S
        self._silent: list[str] | None = None  # as the operator was last told

    def steady_s(self) -> float:
        return time.monotonic()

    def stamp_ns(self) -> int:
        return self.get_clock().now().nanoseconds

    def _follow(self, topics: list[str], callback: Callable[[bytes], None]) -> None:
        self._followers[topics[0]] = Follower(self, topics, _standard_type, callback, _QUEUE_DEPTH, raw=True)

    def _open_gripper(self, open_xarm: Callable[[Node, str], Transport]) -> None:
        driver = self._profile.robot.driver if isinstance(self._profile, RobotProfile) else None
        if namespace := getattr(driver, "namespace", None) or getattr(driver, "xarm_namespace", None):
            try:
                self._xarm = Peer("The xArm's driver", open_xarm(self, namespace), self, 1, xarm_codes.refusal)
            except AnchorAlignError as error:
                self._gripper_problem = str(error)
            else:
                self._gripper = XArmGripper(self._xarm)
                self._gripper_problem = (
                    f"Check that {namespace}/get_gripper_position answers (config/xarm_driver.yaml)."
                )

    def _on_frame(self, camera: str, topic: str, data: bytes) -> None:
        if offer := self._followers[topic].offer:
            suffix = "" if offer.topic == topic else "/compressed"
            self._session.add_frame(camera, topic + suffix, offer.type_name, data, self.stamp_ns())

    def _on_motion(self, topic: str, data: bytes) -> None:
        if offer := self._followers[topic].offer:
            message = deserialize_message(data, offer.message_type)
            self._session.add_motion(topic, offer.type_name, data, message, self.stamp_ns())

    def _on_instruction(self, message: String) -> None:
        self._keys.attempt(partial(self._session.instruct, message.data))

    def _on_request(self, request: str, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.success, response.message = self._keys.attempt(
            partial(getattr(self._session, request), self.stamp_ns())
        )
        return response

    def _poll_gripper(self) -> None:
        if self._gripper is None or not isinstance(self._profile, RobotProfile):
            return
        joint = self._profile.robot.arms[0].gripper
        if self._session.is_published(joint.joint, self.stamp_ns()) or self._xarm.transport.missing(
            ["get_gripper_position"]
        ):
            return
        self._xarm.transport.receive()
        self._gripper.poll()
        if (opening := self._gripper.fresh_opening()) is not None:
            self._session.add_polled({joint.joint: joint.reading(opening)}, self.stamp_ns())

    def _watch(self) -> None:
        for follower in self._followers.values():
            follower.follow()
        session, now_ns = self._session, self.stamp_ns()
        if lapses := session.new_lapses(now_ns):
            self._keys.say(f"Warning: nothing is arriving for {', '.join(lapses)}. This episode has a gap.")
        silent = session.silent(now_ns)
        if session.bag is None and silent != self._silent and (not silent or time.monotonic() > self._quiet_until_s):
            self._silent, self._quiet_until_s = silent, time.monotonic() + _PATIENCE_S
            is_gripper = isinstance(self._profile, RobotProfile) and silent == [
                self._profile.robot.arms[0].gripper.joint
            ]
            advice = (
                f" {self._gripper_problem} If the task has no grasp, add --no-grasp (no_grasp:=true)."
                if is_gripper
                else ""
            )
            self._keys.say(f"Waiting for {', '.join(silent)}.{advice}" if silent else "Ready.")

    def serve(self) -> None:
        """Until q is pressed, or a signal comes."""
        signals, executor = note_stop_signals(), SingleThreadedExecutor()
        executor.add_node(self)
        ticked_s = watched_s = 0.0
        try:
            with self._keys as keys:
                while not (signals or keys.wants_to_quit):
                    executor.spin_once(timeout_sec=_TICK_S)
                    if (now_s := time.monotonic()) - ticked_s >= _TICK_S:
                        ticked_s = now_s
                        self._poll_gripper()
                        keys.read(is_ready=self._silent is not None)
                    if now_s - watched_s >= _WATCH_S:
                        watched_s = now_s
                        self._watch()
        except OSError as error:
            raise InputError(
                f"The bag cannot be written: {error.strerror}. Episodes that were kept are whole."
            ) from None
        finally:
            executor.shutdown()
            if farewell := self._session.close():
                self._keys.say(farewell)


def main() -> None:
    with ros_node(RecorderNode) as node:
        node.serve()


if __name__ == "__main__":
    main()
