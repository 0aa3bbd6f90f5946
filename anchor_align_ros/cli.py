"""The `anchor-align` command. Its verbs come from entry points, and import what they need only when run."""

import typer

from anchor_align_ros.errors import exit_on_error
from anchor_align_ros.plugins import load_plugin, plugin_names
from anchor_align_ros.signals import interrupt_on_stop_signals


def _group(kind: str, description: str) -> typer.Typer:
    group = typer.Typer(help=description, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    for name in plugin_names(kind):
        group.command(name)(load_plugin(kind, name))
    return group


def main() -> None:
    app = _group("command", "From demonstrations to Anchor-Align robot policies.")
    app.add_typer(_group("speed_test", "Measure speed on this machine."), name="bench")
    interrupt_on_stop_signals()
    with exit_on_error():
        app()


if __name__ == "__main__":
    main()
