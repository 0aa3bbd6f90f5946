"""`anchor-align eval` and `demo`."""

import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from anchor_align_ros.command_options import option_maker
from anchor_align_ros.errors import needs_extra, validating
from anchor_align_ros.inference.chunk_policy import open_policy
from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.model.run_folders import DEMO
from anchor_align_ros.nodes.robot_options import RobotOptions
from anchor_align_ros.nodes.supervisor import run_graph
from sim_bridge.graph import evaluation_graph
from sim_bridge.options import EvalOptions, Plan

_option = option_maker(PolicyOptions, EvalOptions)
_robot_option = option_maker(RobotOptions)


class Via(StrEnum):
    ROS = "ros"
    DIRECT = "direct"


def evaluate(
    checkpoint: str = _option("checkpoint"),
    benchmark: str = _option("benchmark"),
    out: str = _option("out"),
    tasks: str | None = _option("tasks"),
    episodes: int | None = _option("episodes"),
    seed: int = _option("seed"),
    max_steps: int | None = _option("max_steps"),
    profile: str | None = _option("profile"),
    latency_ms: float | None = _option("latency_ms"),
    via: Annotated[Via, typer.Option(help="Reach the policy through ROS nodes, or call it directly.")] = Via.ROS,
    device: str = _option("device"),
    precision: str = _option("precision"),
    statistics_key: str | None = _option("statistics_key"),
    policy_timeout_s: float = _option("policy_timeout_s"),
) -> None:
    """Score a checkpoint on a simulated benchmark."""
    given = locals()
    with validating("Options"):
        policy, evaluation = PolicyOptions.pick(given), EvalOptions.pick(given)
    if via == Via.ROS:
        run_graph(evaluation_graph(policy, evaluation))
    else:
        _evaluate_directly(policy, Plan.of(evaluation))


def _evaluate_directly(options: PolicyOptions, plan: Plan) -> None:
    with needs_extra("sim"):
        from sim_bridge import loop, results

    results.check_unused(plan.options.out)
    policy = open_policy(options, plan.profile, plan.options.benchmark)
    loop.evaluate(plan, loop.DirectLink(policy, plan.profile), via=Via.DIRECT.value)


def demo(
    checkpoint: Annotated[str, typer.Option(help="Another policy for the xarm7 profile.")] = DEMO,
    trials: Annotated[int, typer.Option(min=1, help="How many scenes to play.")] = 3,
    seed: int = _robot_option("seed"),
    out: str | None = _robot_option("out"),
) -> None:
    """Run the demo policy on the xArm7's twin, through the real robot's graph, and save a video."""
    from anchor_align_ros.nodes.robot_graph import robot_graph
    from sim_bridge.twins.graph import VIDEO_FILE

    out = out or time.strftime("runs/demo-%Y%m%d-%H%M%S")
    with validating("Options"):
        policy = PolicyOptions(checkpoint=checkpoint, device="cpu" if checkpoint == DEMO else "auto")
        robot = RobotOptions(profile="xarm7", sim=True, trials=trials, video=True, seed=seed, out=out)
    run_graph(robot_graph(policy, robot))
    print(f"The video is {Path(out, VIDEO_FILE)}")
