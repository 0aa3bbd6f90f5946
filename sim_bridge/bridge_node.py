"""The sim bridge: publishes a simulator on a robot's topics, in lockstep with the policy node."""

import math
import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image, JointState
from trajectory_msgs.msg import JointTrajectory

from anchor_align_ros.errors import GraphError, InputError
from anchor_align_ros.names import POLICY_NODE
from anchor_align_ros.nodes.diagnostics import DETAIL_PREFIX, DIAGNOSTICS_TOPIC
from anchor_align_ros.nodes.messages import (
    LOCKSTEP_QOS,
    chunk_actions,
    facts_of,
    image_message,
    joint_state_message,
    time_message,
)
from anchor_align_ros.nodes.parameters import declare_parameters, read_parameters
from anchor_align_ros.nodes.process import ros_node
from anchor_align_ros.observation.streams import NS_PER_S, stamp_ns_of
from sim_bridge.graph import BRIDGE_NODE
from sim_bridge.loop import evaluate
from sim_bridge.options import EvalOptions, Plan
from sim_bridge.simulators.episode import Query

# Long enough for a failing policy node's own error to end the graph first.
_ABSENCE_GRACE_S = 5.0


class RosLink:
    """Reaches the policy through its topics. Simulated time stands still while it waits. Workers take turns."""

    via = "ros"

    def __init__(self, node: Node, plan: Plan):
        self._details: dict[str, str] = {}
        self._instruction: str | None = None
        self._node, self._timeout_s = node, plan.options.policy_timeout_s
        self._profile = profile = plan.profile
        self._step_ns = round(NS_PER_S / profile.rate_hz)
        self._chunk_end_ns = 0
        self._chunk: JointTrajectory | None = None
        self._policy_name = node.resolve_topic_name(POLICY_NODE, only_expand=True)
        self._policy_is_active = False

        self._clock = node.create_publisher(Clock, "/clock", LOCKSTEP_QOS)
        self._state = node.create_publisher(JointState, profile.state.topic, LOCKSTEP_QOS)
        self._cameras = {
            camera.name: node.create_publisher(Image, camera.topic, LOCKSTEP_QOS) for camera in profile.cameras
        }
        node.create_subscription(JointTrajectory, profile.action.topic, self._on_chunk, LOCKSTEP_QOS)
        node.create_subscription(DiagnosticArray, DIAGNOSTICS_TOPIC, self._on_diagnostics, 10)
        self._set_parameters = node.create_client(SetParameters, f"{POLICY_NODE}/set_parameters")
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)

    def details(self) -> dict[str, str]:
        self._wait("appear", self._set_parameters.service_is_ready, self._timeout_s, must_exist=False)
        # Loading may include a long download, so only the node's absence ends this wait.
        self._wait("load", lambda: self._policy_is_active, math.inf)
        return self._details

    def answer(self, queries: Sequence[Query]) -> list[np.ndarray]:
        return [self._ask(*query[:3]) for query in queries]

    def _instruct(self, instruction: str) -> None:
        change = Parameter("instruction", value=instruction).to_parameter_msg()
        reply = self._set_parameters.call_async(SetParameters.Request(parameters=[change]))
        self._wait("take the instruction", reply.done, self._timeout_s)
        if not (result := reply.result().results[0]).successful:
            raise InputError(result.reason)
        self._instruction = instruction

    def _ask(self, images: Mapping[str, np.ndarray], channels: Mapping[str, float], instruction: str) -> np.ndarray:
        if instruction != self._instruction:
            self._instruct(instruction)
        stamp_ns = self._chunk_end_ns + self._step_ns
        self._clock.publish(Clock(clock=time_message(stamp_ns)))
        self._state.publish(joint_state_message(channels, stamp_ns))
        for camera, publisher in self._cameras.items():
            publisher.publish(image_message(images[camera], stamp_ns, camera))
        self._wait(
            "send a chunk", lambda: self._chunk is not None and stamp_ns_of(self._chunk) == stamp_ns, self._timeout_s
        )
        actions = chunk_actions(self._chunk, self._profile.action.channels)
        self._chunk_end_ns = stamp_ns + len(actions) * self._step_ns
        return actions

    def _on_chunk(self, message: JointTrajectory) -> None:
        self._chunk = message

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            if status.name == self._policy_name and not self._policy_is_active:
                facts = facts_of(status)
                self._policy_is_active = facts.get("state") == "active"
                self._details = {
                    key.removeprefix(DETAIL_PREFIX): value
                    for key, value in facts.items()
                    if key.startswith(DETAIL_PREFIX)
                }

    def _wait(self, deed: str, is_done: Callable[[], bool], timeout_s: float, must_exist: bool = True) -> None:
        started_s = seen_s = time.monotonic()
        while not is_done():
            self._executor.spin_once(timeout_sec=0.1)
            now_s = time.monotonic()
            if not must_exist or self._set_parameters.service_is_ready():
                seen_s = now_s
            if now_s - seen_s > _ABSENCE_GRACE_S:
                raise GraphError(f"The node {self._policy_name} died or froze before it could {deed}. See its output.")
            if now_s - started_s > timeout_s and not is_done():
                raise GraphError(
                    f"The node {self._policy_name} did not {deed} within {timeout_s:g} s. Check that it runs "
                    "with lockstep:=true, or raise policy_timeout_s if the machine is only slow."
                )


def main() -> None:
    with ros_node(lambda: Node(BRIDGE_NODE)) as node:
        declare_parameters(node, EvalOptions, read_only=True)
        plan = Plan.of(read_parameters(node, EvalOptions))
        evaluate(plan, RosLink(node, plan))


if __name__ == "__main__":
    main()
