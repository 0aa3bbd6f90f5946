"""A robot's graphs, behind both the launch files and `anchor-align run` and `record`."""

import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from anchor_align_ros.control.homing import StoredPoses
from anchor_align_ros.errors import InputError, validating
from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.names import ARM_NODE, RECORDER_NODE
from anchor_align_ros.nodes import vendor_nodes
from anchor_align_ros.nodes.graph import Graph, NodeSpec, policy_spec, python_module
from anchor_align_ros.nodes.policy_parameters import PolicyParameters
from anchor_align_ros.nodes.robot_options import (
    ArmParameters,
    ConsoleParameters,
    HardwareOptions,
    RecorderParameters,
    RobotOptions,
)
from anchor_align_ros.plugins import load_plugin
from anchor_align_ros.robot.action_space import ActionSpace
from anchor_align_ros.robot.profile import Profile, RobotProfile
from anchor_align_ros.robot.profile_files import load_profile, load_robot_profile

_STARTUP_TIMEOUT_S = 40.0  # cameras reset and grippers calibrate; the arm node gives up first, and says why
_CLOSING_S = 10.0  # beyond the time to park


def output_folder(out: str | None) -> Path:
    folder = Path(os.path.expanduser(out or time.strftime("runs/robot-%Y%m%d-%H%M%S")))
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the trials.")
    if (folder / "summary.json").exists():
        raise InputError(f"{folder} holds an evaluation, which trials would spoil. Name another folder for out.")
    return folder


def made_output_folder(out: str | None) -> Path:
    folder = output_folder(out)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The folder {folder} cannot be made: {error.strerror}. Name another for out.") from None
    return folder


def load_twin_plugin(kind: str, profile: RobotProfile) -> Any:
    if (model := profile.robot.model) is None:
        raise InputError(f"The profile {profile.name!r} has no robot.model, so there is no twin of it.")
    return load_plugin(kind, model.name)


def robot_graph(policy: PolicyOptions, robot: RobotOptions) -> Graph:
    """Refuses a bad profile or a missing vendor package before any process starts."""
    profile = load_robot_profile(robot.profile)
    StoredPoses(ActionSpace(profile))
    robot = robot.model_copy(update={"out": str(output_folder(robot.out))})
    instruction = robot.instruction
    if robot.sim:
        nodes, scene_instruction = load_twin_plugin("twin", profile)(profile, robot, policy)
        instruction = instruction or scene_instruction
    else:
        nodes = _hardware(profile, robot)
    with validating("Options"):
        parameters = PolicyParameters(
            **policy.model_dump(),
            profile=robot.profile,
            instruction=instruction,
            sim=robot.sim,
            startup_timeout_s=_STARTUP_TIMEOUT_S,
        )
    arm_parameters = ArmParameters.pick(robot.model_dump()).model_dump()
    arm = NodeSpec(ARM_NODE, python_module("anchor_align_ros.nodes.arm_node"), arm_parameters, on_exit="finish")
    nodes = (arm, policy_spec(parameters), *nodes, *([vendor_nodes.rviz(profile)] if robot.rviz else []))
    return Graph("/", nodes, robot.sim, stop_timeout_s=profile.limits.homing_timeout_s + _CLOSING_S)


def recording_graph(recorder: RecorderParameters, hardware: HardwareOptions) -> Graph:
    """No arm node runs in it, so nothing can command the arm."""
    program = python_module("anchor_align_ros.nodes.recorder_node")
    node = NodeSpec(RECORDER_NODE, program, recorder.model_dump(), on_exit="finish")
    return Graph(
        "/", (node, *_hardware(load_profile(recorder.profile), hardware)), is_simulated=False, stop_timeout_s=_CLOSING_S
    )


def _hardware(profile: Profile, robot: HardwareOptions) -> list[NodeSpec]:
    driver = [vendor_nodes.xarm_driver(profile, robot.robot_ip)] if robot.robot_ip else []
    return driver + vendor_nodes.realsense_cameras(profile, robot.serials)


def with_console(graph: Graph, policy: PolicyOptions, robot: RobotOptions) -> Graph:
    """`ros2 launch` gives its nodes no keyboard, so only our own supervisor adds this."""
    recorded = {"checkpoint": policy.checkpoint, "seed": robot.seed if robot.sim else None}
    parameters = ConsoleParameters.pick({**graph.nodes[0].parameters, **recorded})
    console = NodeSpec(
        "console", python_module("anchor_align_ros.nodes.console_node"), parameters.model_dump(), owns_terminal=True
    )
    return replace(graph, nodes=(*graph.nodes, console))
