"""What `anchor-align bench accuracy` found, and the bound that a real robot holds it to. It needs no torch."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from anchor_align_ros.durable import replacing
from anchor_align_ros.errors import CheckpointError
from anchor_align_ros.robot.fields import Stored

# In normalised actions, which span 2. bfloat16 itself lies up to 0.03 from float32.
MEAN_BOUND, P99_BOUND = 0.02, 0.1
LEAST_SAMPLES = 20
VERDICT = "int8_accuracy"  # its key among a policy's details
WITHIN_BOUND, _UNMEASURED = "within its bound", "not measured"
_SUBJECT_KEYS = ("checkpoint_sha256", "statistics_key", "int8_scheme")


class ChannelError(Stored):
    mean: float
    p99: float
    largest: float


class Accuracy(Stored):
    format_version: Literal[1]
    policy: dict[str, str]  # the int8 policy's details
    data: str
    samples: int = Field(ge=LEAST_SAMPLES)
    channels: dict[str, ChannelError] = Field(min_length=1)

    @property
    def verdict(self) -> str:
        past = [name for name, error in self.channels.items() if error.mean > MEAN_BOUND or error.p99 > P99_BOUND]
        return f"past its bound in {', '.join(past)}" if past else WITHIN_BOUND

    def store(self) -> Path:
        path = _path_of(self.policy)
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_text(self.model_dump_json(indent=2), encoding="utf-8")
        return path


def stored_verdict(details: Mapping[str, str]) -> str:
    if not (path := _path_of(details)).exists():
        return _UNMEASURED
    try:
        return Accuracy.model_validate_json(path.read_bytes()).verdict
    except ValidationError:
        return "in a damaged file"


def check_fit_for_robot(details: Mapping[str, str]) -> None:
    if details.get("precision") == "int8" and (verdict := details.get(VERDICT, _UNMEASURED)) != WITHIN_BOUND:
        raise CheckpointError(
            f"A real robot takes int8 only if its error is within a bound, and this checkpoint's is {verdict}. "
            "Run `anchor-align bench accuracy` where the model runs and restart any server, or leave out the precision."
        )


def _path_of(details: Mapping[str, str]) -> Path:
    """With the user, and not with the checkpoint, which may be read-only or go on to another kind of processor."""
    name = hashlib.sha256(repr([details[key] for key in _SUBJECT_KEYS]).encode()).hexdigest()
    state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser()
    return state / "anchor_align_ros" / "accuracy" / f"{name}.json"
