"""The policy node's heartbeat, by which the arm node watches the cameras without receiving their images."""

import time
from collections import deque
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node

from anchor_align_ros.control.watchdog import Heartbeat
from anchor_align_ros.names import HEARTBEAT_TOPIC
from anchor_align_ros.nodes.messages import facts_of, status_message
from anchor_align_ros.observation.schedule import ObservationSchedule
from anchor_align_ros.observation.streams import NoObservation, Snapshot, stamp_ns_of

NO_INSTRUCTION = "there is no instruction. Set the parameter `instruction`"


class HeartbeatPublisher:
    def __init__(self, node: Node):
        self.instruction_since_ns = 0
        self._node, self._publisher = node, node.create_publisher(DiagnosticStatus, HEARTBEAT_TOPIC, 1)
        self._observed_ns = 0
        self._arrivals: deque[tuple[int, float]] = deque(maxlen=64)
        self._last_chunk: dict[str, object] = {}

    def count_image(self, message: Any) -> None:
        self._arrivals.append((stamp_ns_of(message), time.monotonic()))

    def count_chunk(self, snapshot: Snapshot, model_s: float) -> None:
        """Its times let `bench latency` tell the stack's share from the model's."""
        stamps_ns = set(map(stamp_ns_of, snapshot.image_messages.values()))
        arrivals_s = [arrived_s for stamp_ns, arrived_s in list(self._arrivals) if stamp_ns in stamps_ns]
        self._last_chunk = {
            "chunk.stamp_ns": snapshot.stamp_ns,
            "chunk.image_stamp_ns": max(stamps_ns),
            "chunk.image_arrived_s": max(arrivals_s, default=""),
            "chunk.model_s": model_s,
        }

    def publish(
        self, schedule: ObservationSchedule, instruction: str | None, fault: str | None, action_source: str
    ) -> None:
        try:
            if instruction is None:
                raise NoObservation(NO_INSTRUCTION)
            self._observed_ns = schedule.newest(self._node.get_clock().now().nanoseconds).stamp_ns
            level, problem = DiagnosticStatus.OK, schedule.streams.explain_delay()
        except NoObservation as reason:
            level, problem = DiagnosticStatus.WARN, str(reason)
        if fault:
            level, problem = DiagnosticStatus.ERROR, fault
        facts = {
            "observed_ns": self._observed_ns,
            "problem": problem,
            "instruction": instruction or "",
            "action_source": action_source,
            "instruction_since_ns": self.instruction_since_ns,
        }
        text = "observing" if level == DiagnosticStatus.OK else problem
        self._publisher.publish(status_message(level, self._node.get_name(), text, facts | self._last_chunk))


def read_heartbeat(message: DiagnosticStatus) -> Heartbeat:
    facts = facts_of(message)
    try:
        observed_ns, since_ns = int(facts["observed_ns"]), int(facts.get("instruction_since_ns", 0))
    except (KeyError, ValueError):
        return Heartbeat(0, problem="its heartbeat has no whole number observed_ns.", has_failed=True)
    has_failed, are_commands = message.level == DiagnosticStatus.ERROR, facts.get("action_source") == "commanded"
    return Heartbeat(observed_ns, since_ns, facts.get("problem", ""), has_failed, are_commands)
