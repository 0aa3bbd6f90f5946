"""`anchor-align train`, `export` and `bench train`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from anchor_align_ros.errors import needs_extra, unknown
from anchor_align_ros.inference.options import PolicyOptions
from training.trainer.recipe import FAST, load_recipe

_RECIPES = "libero_spatial, libero_object, libero_goal, libero_10, calvin, xarm7, xarm7_joints, yam_bimanual, demo"


def train(
    recipe: Annotated[str, typer.Argument(help=f"{_RECIPES}, or a path.")],
    out: Annotated[Path, typer.Option(help="The run's folder. The same command resumes it.")],
    data: Annotated[list[str] | None, typer.Option(help="A dataset. Repeat it for a mixture.")] = None,
    start: Annotated[str | None, typer.Option(help="base, scratch, or a checkpoint.")] = None,
    method: Annotated[str | None, typer.Option(help="anchor_align, anchor, align, cloning or frozen.")] = None,
    steps: Annotated[int | None, typer.Option(help="How many optimiser steps in all.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="Samples in a step, over all processes.")] = None,
    seed: Annotated[int | None, typer.Option(help="Seeds new weights, the order and the augmentation.")] = None,
    device: Annotated[str | None, typer.Option(help=PolicyOptions.describe("device"))] = None,
    fast: Annotated[bool, typer.Option("--fast", help="Spend memory for speed, on a large GPU.")] = False,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change any setting of the recipe.")
    ] = None,
) -> None:
    """Train a policy from a recipe. Options replace the recipe's settings."""
    given = locals()
    changes = {key: given[key] for key in ("start", "method", "steps", "batch_size", "seed", "device")}
    changes = {key: value for key, value in (changes | {"data": data or None}).items() if value is not None}
    settings = load_recipe(recipe, (FAST if fast else {}) | changes, assignments or ())
    with needs_extra("train"):
        from training.trainer.run import train as run

        run(settings, out.expanduser())


def export(
    checkpoint: Annotated[str, typer.Argument(help="A checkpoint, or a run's folder for its newest one.")],
    out: Annotated[Path, typer.Option(help="A new folder.")],
    layout: Annotated[str, typer.Option(help="ours, or authors for the paper's own code.")] = "ours",
    bfloat16: Annotated[bool, typer.Option("--bfloat16", help="Round the weights, which halves the size.")] = False,
    statistics_key: Annotated[str | None, typer.Option(help=PolicyOptions.describe("statistics_key"))] = None,
) -> None:
    """Merge a checkpoint's adapters into one set of weights, without the optimiser's state."""
    if layout not in ("ours", "authors"):
        raise unknown("layout", layout, ["ours", "authors"])
    with needs_extra("policy"):
        from training.trainer.export import export_checkpoint

    source = export_checkpoint(checkpoint, out.expanduser(), layout == "authors", bfloat16, statistics_key)
    print(f"Exported {source} to {out}")


def bench_train(
    device: Annotated[str, typer.Option(help=PolicyOptions.describe("device"))] = "auto",
    batch_size: Annotated[
        int | None, typer.Option(min=1, max=256, help="For all three. Default: 1 on a CPU; 8, 16 and 16 on a GPU.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Timed steps. Default: 2 on a CPU, 10 on a GPU.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Time full-size training steps in the low-memory and the fast setting, beside the plain recipe."""
    with needs_extra("train"):
        from training.benches.train import format_figures, measure_training

    figures = measure_training(device, batch_size, steps)
    print(json.dumps(figures, indent=2) if as_json else format_figures(figures))
