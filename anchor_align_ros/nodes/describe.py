"""Tells a launch file what to run, as one line of JSON.

`describe GRAPH` gives the graph's arguments. `describe GRAPH VALUES` gives its processes, and holds their ROS
domain until standard input closes.
"""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any, get_type_hints

from anchor_align_ros.errors import AnchorAlignError, exit_on_error, validating
from anchor_align_ros.inference.options import Options
from anchor_align_ros.nodes.graph import Graph
from anchor_align_ros.plugins import load_plugin


def _arguments(schemas: Sequence[type[Options]]) -> dict[str, Any]:
    return {
        name: {
            "description": field.description,
            "default_value": None if field.is_required() else "" if field.default is None else str(field.default),
        }
        for schema in schemas
        for name, field in schema.model_fields.items()
    }


def _serve(graph: Graph) -> None:
    nodes = [
        {"name": node.name, "command": node.command(graph.namespace), "on_exit": node.on_exit} for node in graph.nodes
    ]
    with graph.environment() as environment:
        _say({"nodes": nodes, "environment": environment, "stop_timeout_s": graph.stop_timeout_s})
        sys.stdin.read()


def _say(answer: Mapping[str, Any]) -> None:
    print(json.dumps(answer), flush=True)


def main(name: str, values: str | None = None) -> None:
    try:
        build = load_plugin("graph", name)
        schemas = [schema for parameter, schema in get_type_hints(build).items() if parameter != "return"]
        if values is None:
            _say(_arguments(schemas))
            return
        given = {key: value for key, value in json.loads(values).items() if value != ""}
        with validating("Launch arguments"):
            options = [schema.pick(given) for schema in schemas]
        _serve(build(*options))
    except AnchorAlignError as error:
        _say({"error": str(error)})


if __name__ == "__main__":
    with exit_on_error():
        main(*sys.argv[1:])
