"""Command-line options from settings that are declared elsewhere."""

from collections.abc import Callable
from typing import Any

import typer

from anchor_align_ros.inference.options import Options


def option_maker(*schemas: type[Options]) -> Callable[[str], Any]:
    fields = {name: field for schema in schemas for name, field in schema.model_fields.items()}

    def option(name: str) -> Any:
        field = fields[name]
        default = ... if field.is_required() else field.default
        return typer.Option(default, f"--{name.replace('_', '-')}", help=field.description)

    return option
