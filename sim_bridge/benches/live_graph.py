"""A twin's whole graph with the scripted expert, running in wall time under a benchmark's hand."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import count

from rclpy.node import Node

from anchor_align_ros.errors import GraphError
from anchor_align_ros.inference.options import EXPERT, PolicyOptions
from anchor_align_ros.nodes.arm_client import ArmClient
from anchor_align_ros.nodes.dds import simulation_environment
from anchor_align_ros.nodes.process import ros_process
from anchor_align_ros.nodes.robot_graph import robot_graph
from anchor_align_ros.nodes.robot_options import RobotOptions
from anchor_align_ros.nodes.supervisor import started
from anchor_align_ros.robot.profile import RobotProfile
from anchor_align_ros.robot.profile_files import load_robot_profile
from sim_bridge.twins.graph import TWIN_NODE
from sim_bridge.twins.twin_client import TwinClient

_START_S = 60
_graph_numbers = count()


@dataclass(frozen=True)
class LiveGraph:
    """Nothing stops the other nodes when one dies, so the arm node is on its own, as at worst it may be."""

    profile: RobotProfile
    client: ArmClient
    twin: TwinClient
    processes: Mapping[str, subprocess.Popen]


@contextmanager
def simulated_domain() -> Iterator[None]:
    """Puts this process, and all that it starts, in a ROS domain of its own."""
    with simulation_environment(os.environ) as isolation:
        os.environ |= isolation
        with ros_process():
            yield


@contextmanager
def live_graph(profile_name: str, **twin_parameters: int) -> Iterator[LiveGraph]:
    with tempfile.TemporaryDirectory() as out, tempfile.NamedTemporaryFile() as output:
        graph = robot_graph(PolicyOptions(checkpoint=EXPERT), RobotOptions(profile=profile_name, sim=True, out=out))
        nodes = [
            replace(node, parameters={**node.parameters, **twin_parameters}) if node.name == TWIN_NODE else node
            for node in graph.nodes
        ]
        # A killed node stays in DDS's books for a while, so each graph has a namespace of its own.
        graph = replace(graph, nodes=tuple(nodes), namespace=f"/bench{next(_graph_numbers)}")
        node = Node("bench", namespace=graph.namespace)
        try:
            with started(graph, {}, output) as processes:
                client = ArmClient(node)
                with closing(TwinClient(client)) as twin:
                    twin.wait_until_up(_START_S)
                    by_name = {spec.name: process for spec, process in zip(nodes, processes, strict=True)}
                    yield LiveGraph(load_robot_profile(profile_name), client, twin, by_name)
        except GraphError as error:
            raise GraphError(f"{error} Its nodes said:\n{output.read()[-2000:].decode(errors='replace')}") from None
        finally:
            node.destroy_node()
