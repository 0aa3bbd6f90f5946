"""The nodes that stand in for hardware in a robot's graph."""

from pathlib import Path

from pydantic import Field

from anchor_align_ros.errors import InputError
from anchor_align_ros.inference.options import Options, PolicyOptions
from anchor_align_ros.nodes.graph import NodeSpec, python_module
from anchor_align_ros.nodes.robot_options import ConsoleParameters, RobotOptions
from anchor_align_ros.robot.profile import RobotProfile
from sim_bridge.benchmark import environment_seed
from sim_bridge.twins.task import BUILDS, Layout

TWIN_NODE = "twin"
VIDEO_FILE = "trials.mp4"


class TwinParameters(Options):
    profile: str = Field(min_length=1, description="The robot's profile.")
    seed: int = Field(default=7, ge=0, description="Seeds the scenes.")
    image_width_px: int = Field(default=256, ge=16, le=1920, description="Of each camera.")
    image_height_px: int = Field(default=256, ge=16, le=1920, description="Of each camera.")
    video_file: str | None = Field(default=None, description="Saves the cameras' view, from the first trial on.")


class TrialParameters(ConsoleParameters):
    trials: int = Field(gt=0, description="How many to run.")
    instruction: str | None = Field(default=None, description="For every trial. Default: each scene's own.")


def twin_nodes(profile: RobotProfile, robot: RobotOptions, policy: PolicyOptions) -> tuple[list[NodeSpec], str]:
    """The nodes, and the instruction of the first scene."""
    assert profile.robot.model is not None
    given = robot.model_dump() | policy.model_dump()
    if robot.video:
        given["video_file"] = str(video_file := Path(given["out"], VIDEO_FILE))
        if video_file.exists():
            raise InputError(f"{video_file} exists. Name another folder for out.")
    nodes = [NodeSpec(TWIN_NODE, python_module("sim_bridge.twins.twin_node"), TwinParameters.pick(given).model_dump())]
    if robot.trials:
        parameters = TrialParameters.pick(given).model_dump()
        nodes.append(NodeSpec("trials", python_module("sim_bridge.twins.trial_node"), parameters, on_exit="finish"))
    return nodes, Layout.draw(BUILDS[profile.robot.model.name], environment_seed(robot.seed, 0, 0)).instruction
