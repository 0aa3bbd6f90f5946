"""`anchor-align run`, `record` and `doctor`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from anchor_align_ros.command_options import option_maker
from anchor_align_ros.errors import InputError, needs_extra, validating
from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.nodes.robot_options import DemoOptions, HardwareOptions, RecorderParameters, RobotOptions
from anchor_align_ros.nodes.supervisor import run_graph

_option = option_maker(PolicyOptions, RobotOptions)
_record_option = option_maker(RecorderParameters, HardwareOptions, DemoOptions)


def run(
    profile: str = _option("profile"),
    checkpoint: str = _option("checkpoint"),
    instruction: str | None = _option("instruction"),
    sim: bool = _option("sim"),
    dry_run: bool = _option("dry_run"),
    robot_ip: str | None = _option("robot_ip"),
    serials: str | None = _option("serials"),
    rviz: bool = _option("rviz"),
    out: str | None = _option("out"),
    seed: int = _option("seed"),
    trials: int | None = _option("trials"),
    video: bool = _option("video"),
    device: str = _option("device"),
    precision: str = _option("precision"),
    compile: bool = _option("compile"),
    statistics_key: str | None = _option("statistics_key"),
) -> None:
    """Run a policy on a robot or its twin, with live status and keys. The arm starts disabled."""
    given = locals()
    from anchor_align_ros.nodes.robot_graph import robot_graph, with_console

    with validating("Options"):
        policy, robot = PolicyOptions.pick(given), RobotOptions.pick(given)
    graph = robot_graph(policy, robot)
    run_graph(graph if robot.trials else with_console(graph, policy, robot))


def record(
    profile: str = _record_option("profile"),
    out: str = _record_option("out"),
    instruction: str | None = _record_option("instruction"),
    robot_ip: str | None = _record_option("robot_ip"),
    serials: str | None = _record_option("serials"),
    no_grasp: bool = _record_option("no_grasp"),
    sim: Annotated[bool, typer.Option("--sim", help="Let the scripted expert record on the arm's twin.")] = False,
    episodes: int = _record_option("episodes"),
    seed: int = _record_option("seed"),
    image_size: int = _record_option("image_size"),
    noise: float = _record_option("noise"),
) -> None:
    """Record demonstrations as MCAP bags, by keys. You move the arm; this never does."""
    given = locals()
    from anchor_align_ros.nodes.robot_graph import load_twin_plugin, recording_graph
    from anchor_align_ros.recording.takes import Takes
    from anchor_align_ros.robot.profile_files import load_robot_profile

    with validating("Options"):
        recorder, hardware, demos = RecorderParameters.pick(given), HardwareOptions.pick(given), DemoOptions.pick(given)
    if not sim:
        if demos != DemoOptions():
            raise InputError("--episodes, --seed, --image-size and --noise are for the twin, so they need --sim.")
        run_graph(recording_graph(recorder, hardware))
        return
    if robot_ip or serials or instruction:
        raise InputError("--sim uses no hardware, and each scene has its own instruction. Leave those options out.")
    twin_profile = load_robot_profile(profile)
    load_twin_plugin("demonstrator", twin_profile)(twin_profile, Takes(out), demos)


def doctor(
    profile: str = _option("profile"),
    checkpoint: Annotated[str | None, typer.Option(help="Also check this checkpoint, and time it.")] = None,
    sim: Annotated[bool, typer.Option("--sim", help="Start the twin, and check that.")] = False,
    seconds: Annotated[float, typer.Option(min=1, max=60, help="How long to listen.")] = 2,
    overlay: Annotated[str, typer.Option(help="Shows a camera whose view is not training's.")] = "runs/scene.png",
    device: str = _option("device"),
    precision: str = _option("precision"),
    compile: bool = _option("compile"),
    statistics_key: str | None = _option("statistics_key"),
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Check topics, rates, clocks, services and a checkpoint against a profile. It moves nothing."""
    given = locals()
    with validating("Options"):
        policy = PolicyOptions.pick(given) if checkpoint is not None else None
    with needs_extra("ros-wheels"):
        from anchor_align_ros.nodes.doctor import examine

    findings = examine(profile, policy, sim, seconds, Path(overlay).expanduser())
    is_fit = all(finding.level != "error" for finding in findings)
    if as_json:
        print(json.dumps({"ok": is_fit, "findings": list(map(asdict, findings))}, indent=2))
    else:
        for finding in findings:
            print(f"{finding.level:<8}{finding.subject}: {finding.message}")
            if finding.fix:
                print(f"{'':<8}Fix: {finding.fix}")
    if not is_fit:
        raise typer.Exit(1)
