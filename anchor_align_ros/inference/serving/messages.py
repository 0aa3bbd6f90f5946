"""What our server and our client say to each other, as JSON."""

import os
import re
from typing import Literal

from pydantic import Field

from anchor_align_ros.errors import InputError
from anchor_align_ros.inference.options import TOKEN_VARIABLE
from anchor_align_ros.inference.queries import FrameStorage
from anchor_align_ros.observation.scene import Scene
from anchor_align_ros.robot.fields import Stored
from anchor_align_ros.robot.profile import StoredProfile

MAX_REQUEST_BYTES = 32 * 2**20
_LEAST_TOKEN_CHARACTERS = 16


class Description(Stored):
    """The answer to GET /policy."""

    format_version: Literal[1]
    identity: str  # changes with the checkpoint, its statistics, the device, the precision and int8's verdict
    details: dict[str, str]
    profile: StoredProfile | None
    scene: Scene | None
    cameras: tuple[str, ...]
    storage: FrameStorage
    state_size: int
    chunk_shape: tuple[int, int]
    batch_size: int
    sure_instruction_characters: int  # no ASCII instruction of this length has too many tokens
    were_statistics_named: bool


class InstructionCheck(Stored):
    """The body of POST /check."""

    identity: str
    instruction: str


class Prediction(InstructionCheck):
    """The body of POST /predict."""

    images: dict[str, bytes]  # each from `FrameStorage.encoded`
    state: list[float]


class Chunk(Stored):
    actions: list[list[float]]
    direction_probabilities: list[float] | None = Field(min_length=6, max_length=6)


class Failure(Stored):
    error: str


def authorization() -> str | None:
    """The header's value, if a token is set. It is no option, because those show in logs and process lists."""
    if not (token := os.environ.get(TOKEN_VARIABLE, "").strip()):
        return None
    if len(token) < _LEAST_TOKEN_CHARACTERS or not re.fullmatch(r"[!-~]+", token):
        raise InputError(
            f"{TOKEN_VARIABLE} must be at least {_LEAST_TOKEN_CHARACTERS} ASCII characters, without spaces. "
            "`openssl rand -hex 24` makes one."
        )
    return f"Bearer {token}"
