"""The start and end of a node's process."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from anchor_align_ros.errors import exit_on_error
from anchor_align_ros.nodes.dds import image_transport_environment, remove_dead_segments
from anchor_align_ros.signals import interrupt_on_stop_signals


@contextmanager
def ros_process() -> Iterator[None]:
    interrupt_on_stop_signals()
    os.environ.update(image_transport_environment(os.environ))
    remove_dead_segments()
    with exit_on_error():
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        try:
            yield
        finally:
            rclpy.try_shutdown()


@contextmanager
def ros_node[NodeType: Node](make: Callable[[], NodeType]) -> Iterator[NodeType]:
    """A process's one node."""
    with ros_process():
        node = make()
        try:
            yield node
        finally:
            node.destroy_node()
