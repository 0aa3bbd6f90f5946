"""How to convert. The command reads this without importing the rest."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from anchor_align_ros.inference.options import Options
from anchor_align_ros.instructions import Instruction
from anchor_align_ros.names import INSTRUCTION_TOPIC


def _pair(text: Any) -> Any:
    return text.split(",") if isinstance(text, str) else text


def _differing(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] == ends[1]:
        raise ValueError("closed and open must differ")
    return ends


def _assignments(text: Any) -> Any:
    if not isinstance(text, str):
        return text
    return {ours.strip(): theirs.strip() for ours, _, theirs in (part.partition("=") for part in text.split(","))}


def _dataset_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier() and name == name.lower() and name[0].isalpha()):
        raise ValueError("TFDS finds only names of small letters, digits and underscores, which start with a letter")
    return name


class EpisodeOptions(Options):
    """All that can change what one source gives."""

    instruction: Instruction | None = Field(default=None, description="For every episode, in place of the bags' own.")
    instruction_topic: str = Field(default=INSTRUCTION_TOPIC, description="The topic with the bags' own instructions.")
    marker_topic: str | None = Field(default=None, description="A topic that starts and ends episodes within a bag.")
    actions: Literal["auto", "commanded", "measured"] = Field(
        default="auto", description="auto (commands if every bag has them), commanded or measured."
    )
    on_gap: Literal["split", "reject"] = Field(
        default="split", description="split or reject an episode that has a gap."
    )
    keep_idle: bool = Field(default=False, description="Keep the steps in which nothing moves.")
    no_grasp: bool = Field(default=False, description="The task never moves the gripper.")
    receive_time: bool = Field(default=False, description="Ignore header stamps, for bags whose clocks were wrong.")
    msg_dir: Path | None = Field(default=None, description="A folder with the .msg files that a bag lacks.")
    image_size: int = Field(default=256, ge=16, le=1024, description="The side of the stored images, in pixels.")
    cameras: Annotated[dict[str, str], BeforeValidator(_assignments)] | None = Field(
        default=None, description="A dataset's names for the profile's cameras, such as primary=top,wrist=hand."
    )
    degrees: bool = Field(default=False, description="A dataset's joints are in degrees.")
    gripper_range: Annotated[tuple[float, float], BeforeValidator(_pair), AfterValidator(_differing)] | None = Field(
        default=None, description="A dataset's gripper values for closed and open, such as 0,800."
    )


class ConvertOptions(Options):
    out: Path = Field(description="The dataset goes to OUT/<name>/1.0.0.")
    profile: str | None = Field(
        default=None, description="xarm7, xarm7_joints, yam_bimanual, or a path. Default: a dataset's own."
    )
    name: Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_dataset_name)] | None = Field(
        default=None, description="The dataset's name, in snake case. Default: the profile's."
    )
    instructions: Path | None = Field(default=None, description="A CSV table with the columns bag and instruction.")
    val_share: float = Field(default=0.1, ge=0, lt=1, description="The share of demonstrations kept for validation.")
    workers: int | None = Field(default=None, ge=1, le=256, description="Default: one for each core.")
    overwrite: bool = Field(default=False, description="Replace the dataset if it exists.")
