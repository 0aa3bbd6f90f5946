"""A graph of nodes, described once for both `ros2 launch` and our own supervisor."""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass

from anchor_align_ros.errors import InputError


@dataclass(frozen=True)
class NodeSpec:
    name: str
    module: str
    parameters: Mapping[str, str | int | float | bool | None]
    ends_graph: bool = False  # its clean exit means that the job is done

    def command(self, namespace: str) -> list[str]:
        # -P: a folder in the working directory must not shadow an installed package.
        arguments = [sys.executable, "-P", "-m", self.module]
        arguments += ["--ros-args", "-r", f"__node:={self.name}", "-r", f"__ns:={namespace}"]
        for name, value in self.parameters.items():
            if value is not None:
                # JSON is YAML with every string quoted, so that text such as "0" or "on" stays text.
                text = json.dumps(value, ensure_ascii=False)
                if any("\ud800" <= character <= "\udfff" for character in text):
                    raise InputError(f"ROS takes only UTF-8 text, and {name} is not: {value!a}. Rename it.")
                arguments += ["-p", f"{name}:={text}"]
        return arguments


@dataclass(frozen=True)
class SimulatedGraph:
    """Runs in a ROS domain of its own. When any of its nodes exits, the others are stopped."""

    namespace: str
    nodes: tuple[NodeSpec, ...]
    stop_timeout_s: float = 5.0  # from asking a node to stop until it is forced to
