"""Turns one of the package's graphs into a launch description.

`ros2` runs under the system's Python, which lacks our libraries. So this file imports none of them, and asks the
active environment's Python what to run.
"""

import atexit
import json
import subprocess
from functools import partial
from typing import Any

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, EmitEvent, ExecuteProcess, OpaqueFunction
from launch.events import Shutdown
from launch.events.process import ProcessExited


def launch_description(graph: str) -> LaunchDescription:
    arguments = _ask(graph)
    declarations = [DeclareLaunchArgument(name, **details) for name, details in arguments.items()]
    return LaunchDescription([*declarations, OpaqueFunction(function=_start, args=[graph, list(arguments)])])


def _ask(*question: str) -> Any:
    """The process that answers lives as long as this one, because it holds a simulation's ROS domain."""
    command = ["python3", "-P", "-m", "anchor_align_ros.nodes.describe", *question]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(process.communicate)
    assert process.stdout is not None
    if not (line := process.stdout.readline()):
        raise RuntimeError("`python3` cannot run anchor_align_ros. Activate the environment that `make env` built.")
    answer = json.loads(line)
    if "error" in answer:
        raise RuntimeError(answer["error"])
    return answer


def _start(context: LaunchContext, graph: str, names: list[str]) -> list[Action]:
    answer = _ask(graph, json.dumps({name: context.launch_configurations[name] for name in names}))
    return [
        ExecuteProcess(
            cmd=node["command"],
            name=node["name"],
            additional_env=answer["environment"],
            output="screen",
            # Parking must end before launch sends anything harsher.
            sigterm_timeout=str(answer["stop_timeout_s"]),
            on_exit=partial(_on_exit, node),
        )
        for node in answer["nodes"]
    ]


def _on_exit(node: dict[str, Any], event: ProcessExited, context: LaunchContext) -> list[Action]:
    if context.is_shutdown or node["on_exit"] == "carry_on":
        return []
    if event.returncode != 0 or node["on_exit"] != "finish":
        # Only an exception makes `ros2 launch` exit with a status other than 0.
        raise RuntimeError(f"The {node['name']} node stopped before the job was done. See its output above.")
    return [EmitEvent(event=Shutdown(reason="the job is done"))]
