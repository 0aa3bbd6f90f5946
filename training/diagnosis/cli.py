"""`anchor-align diagnose`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from anchor_align_ros.command_options import option_maker
from anchor_align_ros.errors import needs_extra, validating
from anchor_align_ros.inference.options import PolicyOptions

_option = option_maker(PolicyOptions)


def diagnose(
    checkpoint: Annotated[str, typer.Option(help="A folder, org/repo/subfolder on the Hugging Face Hub, or 'demo'.")],
    data: Annotated[Path, typer.Option(help="A dataset, or the folder of `eval --save-rollouts`.")],
    out: Annotated[Path, typer.Option(help="The folder for summary.json and report.html.")],
    samples: Annotated[int, typer.Option(min=1, max=10_000, help="The most observations for each test.")] = 100,
    instruction: Annotated[
        list[str] | None, typer.Option(help="One to try in place of the data's own. It may be repeated.")
    ] = None,
    base: Annotated[str | None, typer.Option(help="The VLM to compare with, or none. Default: its own base.")] = None,
    device: str = _option("device"),
    precision: Annotated[Literal["auto", "float32", "bfloat16"], typer.Option(help="As for a policy.")] = "auto",
    statistics_key: str | None = _option("statistics_key"),
) -> None:
    """Test whether a policy listens to its instruction, says what it does, and keeps what its VLM knew."""
    given = dict(locals())
    with validating("Options"):
        options = PolicyOptions.pick(given)
    with needs_extra("train"):
        from training.diagnosis import run

    summary = run.diagnose(options, data.expanduser(), out.expanduser(), samples, instruction or (), base)
    print(f"{run.format_summary(summary)}\nThe report is {out / run.REPORT_FILE}")
