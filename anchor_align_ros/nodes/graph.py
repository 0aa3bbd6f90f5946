"""A graph of nodes, described once for both `ros2 launch` and our own supervisor."""

import json
import os
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Literal

from anchor_align_ros.errors import InputError
from anchor_align_ros.names import POLICY_NODE
from anchor_align_ros.nodes.dds import image_transport_environment, simulation_environment
from anchor_align_ros.nodes.policy_parameters import PolicyParameters


def python_module(name: str) -> tuple[str, ...]:
    # -P: a folder in the working directory must not shadow an installed package.
    return sys.executable, "-P", "-m", "anchor_align_ros.run_module", name


@dataclass(frozen=True)
class NodeSpec:
    name: str
    program: tuple[str, ...]
    parameters: Mapping[str, str | int | float | bool | None] = field(default_factory=dict)
    # Its exit is a failure; or, if clean, means that the job is done; or changes nothing.
    on_exit: Literal["fail", "finish", "carry_on"] = "fail"
    namespace: str | None = None  # if not the graph's
    owns_terminal: bool = False  # it redraws the screen, so the other nodes' output goes through it

    def command(self, namespace: str) -> list[str]:
        arguments = [*self.program, "--ros-args", "-r", f"__node:={self.name}"]
        arguments += ["-r", f"__ns:={self.namespace or namespace}"]
        for name, value in self.parameters.items():
            if value is not None:
                # JSON is YAML with every string quoted, so that text such as "0" or "on" stays text.
                text = json.dumps(value, ensure_ascii=False)
                if any("\ud800" <= character <= "\udfff" for character in text):
                    raise InputError(f"ROS takes only UTF-8 text, and {name} is not: {value!a}. Rename it.")
                arguments += ["-p", f"{name}:={text}"]
        return arguments


def policy_spec(parameters: PolicyParameters, use_sim_time: bool = False) -> NodeSpec:
    values = parameters.model_dump() | {"use_sim_time": use_sim_time}
    return NodeSpec(POLICY_NODE, python_module("anchor_align_ros.nodes.policy_node"), values)


@dataclass(frozen=True)
class Graph:
    """When one of its nodes exits, the others are stopped. A simulated one runs in a ROS domain of its own."""

    namespace: str
    nodes: tuple[NodeSpec, ...]
    is_simulated: bool
    stop_timeout_s: float = 5.0  # from asking a node to stop until it is forced to

    def environment(self) -> AbstractContextManager[dict[str, str]]:
        """The variables that its nodes need. Camera drivers get ours too, because the publisher's segment counts."""
        if self.is_simulated:
            return simulation_environment(os.environ)
        return nullcontext(image_transport_environment(os.environ))
