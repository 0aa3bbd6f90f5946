"""`anchor-align convert`, `inspect`, `bench convert` and `bench accuracy`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from anchor_align_ros.command_options import option_maker
from anchor_align_ros.errors import InputError, needs_extra, validating
from anchor_align_ros.inference.int8_accuracy import LEAST_SAMPLES, WITHIN_BOUND
from anchor_align_ros.inference.options import PolicyOptions
from training.conversion.options import ConvertOptions, EpisodeOptions

_option = option_maker(ConvertOptions, EpisodeOptions)
_Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
# The command did its work, but some of its input was bad.
_PARTLY_FAILED_EXIT = 1


def convert(
    paths: Annotated[list[Path], typer.Argument(metavar="BAG...", help="Bags, folders of bags, or datasets.")],
    out: str = _option("out"),
    profile: str | None = _option("profile"),
    name: str | None = _option("name"),
    instruction: str | None = _option("instruction"),
    instructions: str | None = _option("instructions"),
    instruction_topic: str = _option("instruction_topic"),
    marker_topic: str | None = _option("marker_topic"),
    actions: str = _option("actions"),
    on_gap: str = _option("on_gap"),
    keep_idle: bool = _option("keep_idle"),
    no_grasp: bool = _option("no_grasp"),
    receive_time: bool = _option("receive_time"),
    msg_dir: str | None = _option("msg_dir"),
    image_size: int = _option("image_size"),
    val_share: float = _option("val_share"),
    cameras: str | None = _option("cameras"),
    degrees: bool = _option("degrees"),
    gripper_range: str | None = _option("gripper_range"),
    workers: int | None = _option("workers"),
    overwrite: bool = _option("overwrite"),
) -> None:
    """Turn rosbags, or LIBERO, CALVIN, LeRobot and RLDS data, into an RLDS dataset."""
    given = locals()
    with validating("Options"):
        options, episode_options = ConvertOptions.pick(given), EpisodeOptions.pick(given)
    from training.conversion.report import print_findings, print_outcome, progress_bar
    from training.conversion.run import Conversion

    conversion = Conversion(paths, options, episode_options)
    try:
        with progress_bar() as show_progress:
            conversion.run(show_progress)
        print_outcome(conversion.summary)
    except KeyboardInterrupt:
        print("Stopped. The same command resumes.", file=sys.stderr)
        raise
    finally:
        print_findings(conversion.summary)
    if any(result.failures for result in conversion.summary.sources.values()):
        raise typer.Exit(_PARTLY_FAILED_EXIT)


def inspect(
    path: Annotated[Path, typer.Argument(help="A bag, a folder of bags, a dataset or a checkpoint.")],
    out: Annotated[
        Path | None, typer.Option(help="A dataset's page. Default: <name>.html, or none with --json.")
    ] = None,
    profile: Annotated[str | None, typer.Option(help="What a dataset's numbers mean, if it does not say.")] = None,
    draft_profile: Annotated[
        Path | None, typer.Option(help="Save a profile for the bags' robot in this new file.")
    ] = None,
    msg_dir: Annotated[Path | None, typer.Option(help=EpisodeOptions.describe("msg_dir"))] = None,
    as_json: _Json = False,
) -> None:
    """Describe and check bags, a dataset or a checkpoint."""
    from training.inspection.run import inspect_path

    report, text = inspect_path(path, out, not as_json, profile, draft_profile, msg_dir)
    print(json.dumps(report, indent=2) if as_json else text)
    if report["failures"]:
        raise typer.Exit(_PARTLY_FAILED_EXIT)


def bench_convert(
    bags: Annotated[str, typer.Option(help="How many bags, or several counts such as 5,50.")] = "5",
    seconds: Annotated[float, typer.Option(min=2, max=600, help="Each bag's length. A second takes 55 MB.")] = 20,
    cold: Annotated[bool, typer.Option("--cold", help="Drop the bags from the page cache before each run.")] = False,
    as_json: _Json = False,
) -> None:
    """Time the conversion of two raw 640x480 cameras at 30 Hz, beside a plain converter."""
    from training.benches.convert import measure_conversion

    if not all(count.strip().isdecimal() and int(count) for count in bags.split(",")):
        raise InputError(f"--bags has {bags!r}. Give counts above 0, as in 5,50.")
    figures = measure_conversion([int(count) for count in bags.split(",")], seconds, cold)
    lines = [
        f"{figures['cores']} cores, bags of {seconds:g} s",
        f"{'':<18}{'seconds':>9}{'x real time':>13}{'peak MB':>9}",
    ]
    for run in figures["runs"]:
        for name in ("convert", "plain"):
            each = run[name]
            lines.append(
                f"{run['bags']:>3} bags  {name:<8}{each['seconds']:>9.2f}"
                f"{each['times_real_time']:>13.1f}{each['peak_memory_mb']:>9.0f}"
            )
        lines.append(f"{'':<10}convert is {run['speedup']:.2f} times as fast")
    print(json.dumps(figures, indent=2) if as_json else "\n".join(lines))


def bench_accuracy(
    checkpoint: Annotated[str, typer.Option(help="A folder, org/repo/subfolder on the Hugging Face Hub, or 'demo'.")],
    data: Annotated[list[str], typer.Option(help="A dataset from the robot that will run it. It may be repeated.")],
    samples: Annotated[int, typer.Option(min=LEAST_SAMPLES, max=2000, help="How many observations to compare.")] = 50,
    device: Annotated[str, typer.Option(help="For the bfloat16 reference: auto, cpu, cuda or cuda:N.")] = "auto",
    statistics_key: Annotated[str | None, typer.Option(help=PolicyOptions.describe("statistics_key"))] = None,
    as_json: _Json = False,
) -> None:
    """Measure int8's action error against bfloat16, and store it. A real robot takes int8 only within the bound."""
    given = dict(locals())
    with validating("Options"):
        options = PolicyOptions.pick(given)
    with needs_extra("policy"):
        from training.benches.accuracy import format_accuracy, measure_accuracy

    accuracy = measure_accuracy(options, data, samples)
    path = accuracy.store()
    figures = accuracy.model_dump() | {"verdict": accuracy.verdict, "path": str(path)}
    print(json.dumps(figures, indent=2) if as_json else format_accuracy(accuracy, path))
    if accuracy.verdict != WITHIN_BOUND:
        raise typer.Exit(_PARTLY_FAILED_EXIT)
