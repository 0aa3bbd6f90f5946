"""Reports as pages that need no other file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2


def rendered_page(template: Path, values: Mapping[str, Any]) -> str:
    """Users' text stays text."""
    source = template.read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(values)
