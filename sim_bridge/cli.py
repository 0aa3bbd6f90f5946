"""`anchor-align eval`, `report`, `compare` and `demo`."""

import json
import os
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from anchor_align_ros.command_options import option_maker
from anchor_align_ros.errors import EXPLAINED_EXIT, AnchorAlignError, exit_on_error, needs_extra, validating
from anchor_align_ros.inference.chunk_policy import open_policy
from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.model.run_folders import DEMO
from anchor_align_ros.nodes.robot_options import RobotOptions
from anchor_align_ros.nodes.supervisor import run_graph
from sim_bridge.files import SUMMARY_FILE
from sim_bridge.graph import evaluation_graph
from sim_bridge.options import EvalOptions, Plan
from sim_bridge.suites import benchmark_names

_option = option_maker(PolicyOptions, EvalOptions)
_robot_option = option_maker(RobotOptions)


class Via(StrEnum):
    ROS = "ros"
    DIRECT = "direct"


def evaluate(
    checkpoint: str = _option("checkpoint"),
    benchmark: str = typer.Option(help="Such as libero_spatial, or several with commas. SUITE_all is the paper's row."),
    out: str = _option("out"),
    tasks: str | None = _option("tasks"),
    episodes: int | None = _option("episodes"),
    seed: str = _option("seed"),
    max_steps: int | None = _option("max_steps"),
    protocol: str = _option("protocol"),
    profile: str | None = _option("profile"),
    latency_ms: float | None = _option("latency_ms"),
    save_rollouts: bool = _option("save_rollouts"),
    via: Annotated[Via, typer.Option(help="Reach the policy through ROS nodes, or call it directly.")] = Via.ROS,
    workers: int | None = _option("workers"),
    batch_size: Annotated[int, typer.Option(min=1, help="With --via direct: the most queries in one batch.")] = 32,
    ray: str | None = _option("ray"),
    simulator_python: str | None = _option("simulator_python"),
    device: str = _option("device"),
    precision: str = _option("precision"),
    compile: bool = _option("compile"),
    statistics_key: str | None = _option("statistics_key"),
    simulator_timeout_s: float = _option("simulator_timeout_s"),
    policy_timeout_s: float = _option("policy_timeout_s"),
) -> None:
    """Score a checkpoint on simulated benchmarks."""
    given = dict(locals())
    with needs_extra("sim"):
        from sim_bridge import links, loop, results
        from sim_bridge.reports.pages import write_reports

    names = benchmark_names(benchmark)
    folders = {name: out if len(names) == 1 else os.path.join(out, name) for name in names}
    with validating("Options"):
        options = PolicyOptions.pick(given)
        plans = [Plan.of(EvalOptions.pick(given | {"benchmark": name, "out": folders[name]})) for name in names]
    resolved = [results.check_resumable(plan) for plan in plans]

    def play(plan: Plan) -> None:
        if via == Via.ROS:
            run_graph(evaluation_graph(options, plan.options))
        else:
            policy = open_policy(options, plan.profile, plan.benchmark.statistics_name, is_simulated=True)
            loop.evaluate(plan, links.DirectLink(policy, plan.profile, batch_size))

    if len(plans) == 1:
        play(plans[0])
        return
    unfinished, top = [], resolved[0].parent
    for plan in plans:
        try:
            with exit_on_error():
                play(plan)
        except SystemExit as stop:  # one benchmark's trouble must not hold up the rest
            if stop.code != EXPLAINED_EXIT:
                raise
            unfinished.append(plan.options.benchmark)
        if reported := [folder for folder in resolved if (folder / SUMMARY_FILE).exists()]:
            write_reports(top, reported)
    if reported:
        print(f"The report of all is {top / 'report.html'}")
    if unfinished:
        raise AnchorAlignError(f"These did not finish, for the causes above: {', '.join(unfinished)}.")


def report(
    folders: Annotated[list[Path], typer.Argument(help="Folders that `eval` wrote.")],
    out: Annotated[Path, typer.Option(help="The folder for report.html and the tables.")],
) -> None:
    """Put several evaluations into one page and one table."""
    from sim_bridge.reports.pages import write_reports

    write_reports(out.expanduser(), folders)
    print(f"The report is {out / 'report.html'}")


def compare(
    a: Annotated[Path, typer.Argument(help="The --out folder of `eval`, or of robot trials.")],
    b: Annotated[Path, typer.Argument(help="Another.")],
    unpaired: Annotated[bool, typer.Option("--unpaired", help="The two did not meet the same scenes.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Test whether B succeeds more often than A, episode against episode."""
    from sim_bridge.reports import comparison

    figures = comparison.compare(a, b, not unpaired)
    print(json.dumps(figures, indent=2) if as_json else comparison.format_comparison(figures))


def demo(
    checkpoint: Annotated[str, typer.Option(help="Another policy for the xarm7 profile.")] = DEMO,
    trials: Annotated[int, typer.Option(min=1, help="How many scenes to play.")] = 2,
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
    if checkpoint == DEMO:
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # more would only spin, and take the twin's core
    run_graph(robot_graph(policy, robot))
    print(f"The video is {Path(out, VIDEO_FILE)}")
