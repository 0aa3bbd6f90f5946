"""A progress bar for a terminal, and nothing for a log."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.progress import track


def tracked[Item](items: Sequence[Item], description: str) -> Iterable[Item]:
    console = Console(stderr=True)
    return track(items, description, console=console, disable=not console.is_terminal)
