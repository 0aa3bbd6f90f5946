"""`anchor-align bench faults`, `latency`, `playback` and `eval`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from anchor_align_ros.errors import needs_extra

AsJson = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]


def bench_faults(
    only: Annotated[str | None, typer.Option(help="Names of faults, with commas between them. Default: all.")] = None,
    as_json: AsJson = False,
) -> None:
    """Inject faults into a twin's running graph, and measure how soon and how safely the arm stops."""
    with needs_extra("ros-wheels"):
        from sim_bridge.benches.faults import measure_faults

    faults = measure_faults(only)
    is_safe = all(fault["passed"] for fault in faults)
    if as_json:
        print(json.dumps({"passed": is_safe, "faults": faults}, indent=2))
    else:
        print(f"{'fault':<26}{'detect ms':>10}{'limit ms':>10}{'stop ms':>9}{'rest ms':>9}{'violations':>12}  passed")
        for fault in faults:
            times = "".join(
                f"{'-' if fault[key] is None else format(fault[key], '.0f'):>{width}}"
                for key, width in (("detect_ms", 10), ("timeout_ms", 10), ("stop_ms", 9), ("rest_ms", 9))
            )
            print(f"{fault['name']:<26}{times}{fault['limit_violations']:>12}  {'yes' if fault['passed'] else 'NO'}")
    if not is_safe:
        raise typer.Exit(1)


def bench_latency(
    profile: Annotated[str, typer.Option(help="A profile that has a twin.")] = "xarm7",
    minutes: Annotated[float, typer.Option(min=0.05, help="How long to run. Use 20 to judge memory.")] = 0.5,
    as_json: AsJson = False,
) -> None:
    """Time the stack from a 640x480 image to the chunk at the arm node, and watch each node's memory."""
    with needs_extra("ros-wheels"):
        from sim_bridge.benches.latency import measure_latency

    figures = measure_latency(profile, 60 * minutes)
    if as_json:
        print(json.dumps(figures, indent=2))
        return
    print(f"{figures['chunks']} chunks in {figures['trials']} trials, of which {figures['solved']} were solved")
    print(f"{'':<42}{'p50 ms':>8}{'p99 ms':>8}")
    for name, times in figures["times_ms"].items():
        print(f"{name:<42}{times['p50']:>8.2f}{times['p99']:>8.2f}")
    for name, memory in figures["memory_mb"].items():
        print(f"{name} node: {memory['early']:.1f} MB after the first tenth, {memory['last']:.1f} MB at the end")


def bench_playback(
    profile: Annotated[str, typer.Option(help="A profile that has a twin.")] = "xarm7",
    latency_ms: Annotated[float, typer.Option(min=0, max=1000, help="How late each chunk comes.")] = 100,
    episodes: Annotated[int, typer.Option(min=1, help="For each way of playing.")] = 20,
    plot: Annotated[Path | None, typer.Option(help="Draw the first episode's tool speed into this file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare overlapped playback with stopping for each query, in simulated time."""
    with needs_extra("sim"):
        from sim_bridge.benches.playback import measure_playback

        figures = measure_playback(profile, latency_ms / 1000, episodes, plot)
    if as_json:
        print(json.dumps(figures, indent=2))
        return
    print(f"{'':<16}{'solved':>8}{'mean s':>8}{'pauses':>8}{'paused s':>10}")
    for name, way in figures.items():
        print(
            f"{name:<16}{way['solved']:>8}{way['mean_s']:>8.2f}{way['mean_pauses']:>8.1f}{way['mean_paused_s']:>10.2f}"
        )


def bench_eval(
    episodes: Annotated[int, typer.Option(min=1, max=50, help="For each worker.")] = 3,
    workers: Annotated[int | None, typer.Option(min=1, max=50, help="For the last row. Default: the cores.")] = None,
    max_steps: Annotated[int | None, typer.Option(min=9, help="Default: LIBERO-Spatial's 220.")] = None,
    simulator_python: Annotated[str | None, typer.Option(help="The Python of LIBERO's environment.")] = None,
    as_json: AsJson = False,
) -> None:
    """Time LIBERO episodes with a small policy, beside a loop that resets hard and renders every step."""
    with needs_extra("policy,sim"):
        from sim_bridge.benches.evaluation import format_figures, measure_evaluation

    figures = measure_evaluation(episodes, workers, max_steps, simulator_python)
    print(json.dumps(figures, indent=2) if as_json else format_figures(figures))
    if not figures["identical_trajectories"]:
        raise typer.Exit(1)
