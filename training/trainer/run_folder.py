"""A run's folder: one run at a time, which only the same recipe and data may resume."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from anchor_align_ros.durable import lock_or_refuse
from anchor_align_ros.errors import InputError
from anchor_align_ros.model.own_layout import read_description
from anchor_align_ros.model.run_folders import RUN_FILE, saved_steps
from training.files import writing
from training.trainer.recipe import FREE_ON_RESUME, Recipe

_LOCK_FILE = ".lock"


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    is_new = not out.exists()
    is_free = is_new or (out.is_dir() and {path.name for path in out.iterdir()} <= {_LOCK_FILE, f"{RUN_FILE}.tmp"})
    if not (is_free or (out / RUN_FILE).exists()):
        raise InputError(f"{out} holds something that is not a training run. Name a new folder for --out.")
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        lock = (out / _LOCK_FILE).open("w")
    with lock:
        lock_or_refuse(lock, f"Another run is training in {out}. Wait for it, or name another --out.")
        try:
            yield
        finally:
            if is_new and not (out / RUN_FILE).exists():
                with suppress(OSError):
                    (out / _LOCK_FILE).unlink()
                    out.rmdir()


def resumed_record(out: Path, recipe: Recipe) -> tuple[Path, dict[str, Any]] | None:
    """The newest checkpoint and what it says of its run, if there is one."""
    if not (folders := saved_steps(out)):
        return None
    record = read_description(folders[-1]).training or {}
    before = json.loads(Recipe.model_validate(record["recipe"]).model_dump_json())
    for key, value in json.loads(recipe.model_dump_json(exclude=FREE_ON_RESUME)).items():
        if before[key] != value:
            raise refusal(out, f"{key} = {before[key]!r}, and this one has {value!r}")
    return folders[-1], record


def refusal(out: Path, difference: str) -> InputError:
    return InputError(
        f"{out} holds a run with {difference}. Name a new --out. To go on from that run's weights, add --start {out}."
    )
