"""`anchor-align serve`, `bench serve` and `bench inference`."""

import json
from typing import Annotated, Any

import typer

from anchor_align_ros.command_options import option_maker
from anchor_align_ros.errors import needs_extra, validating
from anchor_align_ros.inference.options import TOKEN_VARIABLE, PolicyOptions
from anchor_align_ros.model.run_folders import DEMO

_option = option_maker(PolicyOptions)


def serve(
    checkpoint: Annotated[str, typer.Option(help="A folder, org/repo/subfolder on the Hugging Face Hub, or 'demo'.")],
    host: Annotated[str, typer.Option(help=f"Any address but loopback needs {TOKEN_VARIABLE}.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8777,
    batch_size: Annotated[int, typer.Option(min=1, max=32, help="On a GPU: the most queries in one batch.")] = 8,
    device: str = _option("device"),
    precision: str = _option("precision"),
    compile: bool = _option("compile"),
    statistics_key: str | None = _option("statistics_key"),
) -> None:
    """Run a policy here for a robot's computer that has no GPU. That takes the URL as its checkpoint."""
    given = dict(locals())
    with validating("Options"):
        options = PolicyOptions.pick(given)
    with needs_extra("policy"):
        from anchor_align_ros.inference.serving import server

    server.serve(options, host, port, batch_size)


def bench_serve(
    checkpoint: Annotated[str, typer.Option(help="The default is small, so that the server's own time shows.")] = DEMO,
    queries: Annotated[int, typer.Option(min=1, help="Timed queries for each way and frame size.")] = 100,
    device: str = _option("device"),
    precision: str = _option("precision"),
    statistics_key: str | None = _option("statistics_key"),
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Time a policy through its server on loopback, beside direct calls and the authors' protocol."""
    given = dict(locals())
    with validating("Options"):
        options = PolicyOptions.pick(given)
    with needs_extra("policy"):
        from anchor_align_ros.inference.serving.bench import format_serving, measure_serving

    figures = measure_serving(options, queries)
    print(json.dumps(figures, indent=2) if as_json else format_serving(figures))


def bench_inference(
    device: Annotated[str, typer.Option(help=PolicyOptions.describe("device"))] = "auto",
    precision: Annotated[str, typer.Option(help=PolicyOptions.describe("precision"))] = "auto",
    queries: Annotated[
        int | None, typer.Option(min=1, help="Timed queries for each path. Default: 10 on a CPU, 200 on a GPU.")
    ] = None,
    compiled: Annotated[bool, typer.Option("--compile", help="On a GPU: time the compiled model too.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Time a full-size query, from uint8 frames to actions, beside plain eager code and the machine's floor."""
    with needs_extra("policy"):
        from anchor_align_ros.inference.bench import measure_inference

    figures = measure_inference(device, precision, queries, compiled=compiled)
    print(json.dumps(figures, indent=2) if as_json else format_figures(figures))


def format_figures(figures: dict[str, Any]) -> str:
    floor = figures["floor"]
    lines = [
        f"{figures['processor']}, {figures['threads']} threads, {figures['precision']}, "
        f"torch {figures['torch']}, {figures['queries']} queries",
        f"{'':<8}{'p50 ms':>10}{'p99 ms':>10}{'x floor':>9}{'peak GB':>9}"
        + (f"{'chunks/s in 32s':>17}" if "batched_chunks_per_s" in figures["default"] else ""),
    ]
    for name in [name for name in ("default", "compiled", "eager") if name in figures]:
        path = figures[name]
        lines.append(
            f"{name:<8}{path['p50_ms']:>10.1f}{path['p99_ms']:>10.1f}"
            f"{path['times_floor']:>9.2f}{path['peak_memory_gb']:>9.2f}"
            + (f"{path['batched_chunks_per_s']:>17.0f}" if "batched_chunks_per_s" in path else "")
        )
    rate = f"{floor['query_gflop']} GFLOP at {floor['gflop_per_s']:.0f} GFLOP/s"
    return "\n".join([*lines, f"{'floor':<8}{floor['ms']:>10.1f}   ({rate})"])
