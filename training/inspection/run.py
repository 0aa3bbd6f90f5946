"""Inspects whatever a path holds."""

import json
import re
from pathlib import Path
from typing import Any

from anchor_align_ros.errors import InputError, needs_extra
from anchor_align_ros.model.run_folders import DEMO, RUN_FILE
from anchor_align_ros.robot.profile_files import load_profile
from training.conversion.sources import find_sources
from training.inspection.bags_report import describe_bags, format_bags
from training.inspection.dataset import Survey, describe_dataset
from training.inspection.dataset_report import format_dataset, write_page
from training.readers.opening import open_dataset


def inspect_path(
    path: Path, page: Path | None, wants_page: bool, profile: str | None, draft: Path | None, msg_folder: Path | None
) -> tuple[dict[str, Any], str]:
    """Its figures, and the same as text."""
    if _is_checkpoint(path):
        if page or profile or draft:
            raise InputError("--out, --profile and --draft-profile are for data, and this is a checkpoint.")
        with needs_extra("policy"):
            from training.inspection.checkpoint import describe_checkpoint, format_checkpoint
        report = describe_checkpoint(path if path.exists() else DEMO)
        return report, format_checkpoint(report)
    if (sources := find_sources([path])).bags:
        if page or profile:
            raise InputError("--out and --profile are for datasets, and this holds bags.")
        report = describe_bags(sources, msg_folder)
        return report, format_bags(report) + (_save_draft(draft, report["draft_profile"]) if draft else "")
    if draft:
        raise InputError("--draft-profile is for bags, and this is a dataset.")
    survey = Survey.of(open_dataset(path), load_profile(profile) if profile else None)
    report = describe_dataset(survey)
    if page is None and not wants_page:
        return report, format_dataset(report)
    page = page or Path(re.sub(r"\W+", "_", report["name"]) + ".html")
    page = page / "report.html" if page.is_dir() or not page.suffix else page
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out has {page}. Name an .html file, or a folder.")
    write_page(page, survey, report)
    return report, f"{format_dataset(report)}\nThe page is {page}"


def _is_checkpoint(path: Path) -> bool:
    if not path.exists():
        return str(path) == DEMO
    return any((path / name).exists() for name in (RUN_FILE, "checkpoint.json", "model.safetensors"))


def _save_draft(path: Path, draft: str | None) -> str:
    if draft is None:
        raise InputError("The bag has no joint states, so no profile can be drafted.")
    if path.exists():
        raise InputError(f"{path} exists. Name a new file for the draft.")
    path.write_text(draft.replace("name: my_robot", f"name: {json.dumps(path.stem)}", 1), encoding="utf-8")
    return f"\nThe draft is in {path}"
