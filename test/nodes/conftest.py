import itertools
import os

import pytest
import rclpy
from rclpy.signals import SignalHandlerOptions

from anchor_align_ros.nodes.dds import image_transport_environment, simulation_environment

from ros_probe import Probe

# Fast DDS reads its settings once, for whichever node a process creates first.
os.environ |= image_transport_environment({})
_namespaces = (f"/test{index}" for index in itertools.count())


@pytest.fixture(scope="module")
def ros():
    with simulation_environment(os.environ) as isolation, pytest.MonkeyPatch.context() as patch:
        for name, value in isolation.items():
            patch.setenv(name, value)
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        yield
        rclpy.shutdown()


@pytest.fixture
def probe(ros):
    probe = Probe(next(_namespaces))
    yield probe
    probe.destroy_node()
