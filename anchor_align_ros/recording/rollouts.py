"""What a policy saw and answered in one evaluated episode, as `eval --save-rollouts` keeps it for `diagnose`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from anchor_align_ros.durable import replacing
from anchor_align_ros.errors import validating
from anchor_align_ros.robot.fields import Stored
from anchor_align_ros.robot.profile import StoredProfile

ROLLOUTS_FOLDER = "rollouts"


class Turn(Stored):
    step: int
    instruction: str
    jpegs: dict[str, bytes]
    readings: list[float]  # the profile's sensor channels
    chunk: list[list[float]]  # as the policy node publishes it, so a robot's targets are absolute


class Rollout(Stored):
    format_version: Literal[1]
    profile: StoredProfile
    success: bool
    steps: int
    turns: list[Turn] = Field(min_length=1)

    def write(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as draft:
            draft.write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> "Rollout":
        with validating(str(path)):
            return cls.model_validate_json(path.read_bytes())
