"""Tells the user how a conversion goes, and how it went."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from training.conversion.summary import Summary
from training.files import printable
from training.rlds.openvla import registry_entries

_MAX_LINES = 5  # of each kind, for each source


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """It is drawn by hand, because a process that forks must have no thread of its own."""
    console = Console(stderr=True)
    columns = "converting", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    options = {"auto_refresh": False, "transient": True, "redirect_stdout": False, "redirect_stderr": False}
    with Progress(*columns, console=console, disable=not console.is_terminal, **options) as bar:  # type: ignore[arg-type]
        task = bar.add_task("")
        yield lambda done, total: bar.update(task, completed=done, total=total, refresh=True)


def print_findings(summary: Summary) -> None:
    lines = [f"warning: {warning}" for warning in summary.warnings]
    for level in ("warning", "failed"):
        for name, result in summary.sources.items():
            findings = result.warnings if level == "warning" else result.failures
            lines += [f"{level}: {name}: {finding}" for finding in findings[:_MAX_LINES]]
            if len(findings) > _MAX_LINES:
                lines.append(f"{level}: {name}: And {len(findings) - _MAX_LINES} more.")
    for line in lines:
        print(printable(line), file=sys.stderr, flush=True)


def print_outcome(summary: Summary) -> None:
    assert summary.folder is not None
    assert summary.profile is not None
    results, profile = summary.sources.values(), summary.profile
    steps = sum(episode.steps for result in results for episode in result.episodes)
    splits = ", ".join(f"{count} {split}" for split, count in summary.splits.items())
    print("To train with OpenVLA's loader, add to these files in prismatic/vla/datasets/rlds/oxe/:\n")
    print(registry_entries(summary.folder.parent.name, profile), end="\n\n")
    if summary.resumed:
        print(f"Resumed an earlier run, which had finished {summary.resumed} parts.")
    print(
        f"Wrote {sum(summary.splits.values())} episodes ({splits}) to {printable(summary.folder)}\n"
        f"{steps} steps at {profile.rate_hz:g} Hz with {profile.action.source} actions, from "
        f"{sum(bool(result.episodes) for result in results)} of {len(results)} sources. "
        f"Trimmed {sum(result.idle_steps for result in results)} idle steps.",
        flush=True,
    )
