"""Hands a graph to `ros2 launch`."""

import atexit
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, EmitEvent, ExecuteProcess, OpaqueFunction
from launch.events import Shutdown
from launch.events.process import ProcessExited
from launch_ros.substitutions import ExecutableInPackage

from anchor_align_ros.errors import GraphError, validating
from anchor_align_ros.inference.options import Options
from anchor_align_ros.nodes.dds import simulation_environment
from anchor_align_ros.nodes.graph import NodeSpec, SimulatedGraph


def launch_description(build: Callable[..., SimulatedGraph], *schemas: type[Options]) -> LaunchDescription:
    """Each field of the schemas is a launch argument. `build` gets one validated object for each schema."""
    arguments = []
    for schema in schemas:
        for name, field in schema.model_fields.items():
            default = None if field.is_required() else "" if field.default is None else str(field.default)
            arguments.append(DeclareLaunchArgument(name, default_value=default, description=field.description))
    return LaunchDescription([*arguments, OpaqueFunction(function=_start, args=[build, schemas])])


def _start(
    context: LaunchContext, build: Callable[..., SimulatedGraph], schemas: Sequence[type[Options]]
) -> list[Action]:
    graph = build(*(_read_arguments(context.launch_configurations, schema) for schema in schemas))
    claim = ExitStack()
    isolation = claim.enter_context(simulation_environment(context.environment))
    atexit.register(claim.close)
    return [
        ExecuteProcess(
            cmd=[ExecutableInPackage(node.executable, "anchor_align_ros"), *node.ros_arguments(graph.namespace)],
            name=node.name,
            additional_env=isolation,
            output="screen",
            on_exit=partial(_on_exit, node),
        )
        for node in graph.nodes
    ]


def _read_arguments(given: Mapping[str, str], schema: type[Options]) -> Options:
    with validating("Launch arguments"):
        return schema.model_validate({name: given[name] for name in schema.model_fields if given[name]})


def _on_exit(node: NodeSpec, event: ProcessExited, context: LaunchContext) -> list[Action]:
    if context.is_shutdown:
        return []
    if event.returncode != 0 or not node.ends_graph:
        # Only an exception makes `ros2 launch` exit with a status other than 0.
        raise GraphError(node.describe_exit(event.returncode))
    return [EmitEvent(event=Shutdown(reason="the job is done"))]
