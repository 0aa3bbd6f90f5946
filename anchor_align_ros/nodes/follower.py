"""One subscription that copies its publishers' type and QoS.

No fixed choice serves: best effort loses large images, and reliable never hears a best-effort camera.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

# Callbacks only store a message, so the queue rides out a pause and builds no backlog.
_QUEUE_DEPTH = 30


def camera_topics(node: Node, topic: str) -> list[str]:
    return [topic, f"{node.resolve_topic_name(topic)}/compressed"]


@dataclass(frozen=True)
class Offer:
    topic: str
    type_name: str
    message_type: type
    reliable: bool
    latched: bool


class Follower:
    """It takes the first of its topics on which a type that `type_of` knows is published."""

    def __init__(
        self,
        node: Node,
        topics: list[str],
        type_of: Callable[[str], type | None],
        callback: Callable[[Any], None],
        depth: int = _QUEUE_DEPTH,
        raw: bool = False,
    ):
        self.offer: Offer | None = None
        self._node, self._topics, self._type_of, self._callback = node, topics, type_of, callback
        self._depth, self._raw = depth, raw
        self._subscription = None

    def follow(self) -> None:
        offer = self._find_offer()
        if offer is None or offer == self.offer:
            return
        self.close()
        qos = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.RELIABLE if offer.reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if offer.latched else DurabilityPolicy.VOLATILE,
        )
        subscribe = self._node.create_subscription
        self._subscription = subscribe(offer.message_type, offer.topic, self._callback, qos, raw=self._raw)
        self.offer = offer

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self.offer = self._subscription = None

    def _find_offer(self) -> Offer | None:
        for topic in self._topics:
            publishers = self._node.get_publishers_info_by_topic(topic)
            for name in sorted({info.topic_type for info in publishers}, reverse=True):  # Image before CompressedImage
                if message_type := self._type_of(name):
                    profiles = [info.qos_profile for info in publishers if info.topic_type == name]
                    reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in profiles)
                    latched = all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in profiles)
                    return Offer(topic, name, message_type, reliable, latched)
        return None
