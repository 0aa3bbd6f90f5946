"""A trained policy with all that gives its numbers a meaning, whichever layout it was stored in."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from torch import Tensor

from anchor_align_ros.errors import CheckpointError
from anchor_align_ros.model.config import ModelConfig
from anchor_align_ros.model.files import read_json
from anchor_align_ros.model.statistics import Statistics
from anchor_align_ros.model.tokenizer import PromptTokenizer
from anchor_align_ros.model.vla import AnchorAlignModel
from anchor_align_ros.observation.scene import SCENE_FILE, Scene
from anchor_align_ros.robot.profile import Profile

WEIGHTS_FILE = "model.safetensors"
RELEASED_CAMERAS = ("primary", "wrist")


class DirectionConvention(BaseModel):
    """What the align loss taught the model to say, and where."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    words: tuple[str, str, str, str, str, str]  # for +x, -x, +y, -y, +z and -z in the profile's action frame
    labels: Literal["real_motion", "normalised_actions"]
    read_out: Literal["last_prompt_token", "second_to_last_prompt_token"]

    @property
    def positions_before_last(self) -> int:
        return int(self.read_out == "second_to_last_prompt_token")


@dataclass(frozen=True)
class Checkpoint:
    model: AnchorAlignModel
    tokenizer: PromptTokenizer
    statistics: Statistics
    statistics_key: str
    profile: Profile | None  # None when nothing says what the actions mean
    direction: DirectionConvention | None = None
    training: dict[str, Any] | None = None  # the recipe, the data's fingerprint, the teacher and the step
    scene: Scene | None = None

    @property
    def cameras(self) -> tuple[str, ...]:
        return camera_names(self.profile)

    def direction_word_ids(self) -> list[int] | None:
        """None unless it has a convention, each of whose words is one token."""
        tokens = [self.tokenizer.encode_answer(word) for word in (self.direction.words if self.direction else ())]
        return [each[0] for each in tokens] if {len(each) for each in tokens} == {1} else None


def read_scene(folder: Path) -> Scene | None:
    return read_json(folder / SCENE_FILE, Scene) if (folder / SCENE_FILE).exists() else None


def write_scene(folder: Path, scene: Scene | None) -> None:
    if scene:
        (folder / SCENE_FILE).write_text(scene.model_dump_json() + "\n", encoding="utf-8")


def camera_names(profile: Profile | None) -> tuple[str, ...]:
    return profile.camera_names if profile else RELEASED_CAMERAS


def check_sizes(folder: Path, config: ModelConfig, statistics: Statistics, profile: Profile | None) -> None:
    language = config.language
    splits = [(part.width, part.heads) for part in config.towers]
    splits += [(config.flow.width, config.flow.heads)] if config.flow else []
    splits += [(language.width, language.heads), (language.heads, language.key_value_heads)]
    if any(parts < 1 or whole % parts for whole, parts in splits):
        raise CheckpointError(f"The config in {folder} has a head count that does not divide evenly. Mend it.")
    in_weights = (config.state_size, config.action_size)
    claims = {"dataset_statistics.json": (len(statistics.proprio.q01), len(statistics.action.q01))}
    if profile is not None:
        claims[f"the profile {profile.name!r}"] = (len(profile.state.channels), len(profile.action.channels))
    for source, sizes in claims.items():
        if sizes != in_weights:
            raise CheckpointError(
                f"The weights in {folder} have state and action sizes {in_weights}, but {source} has {sizes}. "
                "Check that all its files come from one training run."
            )


def check_shapes(expected: dict[str, Tensor], found: dict[str, Tensor], source: Path, config_file: str) -> None:
    wanted, got = ({name: tuple(tensor.shape) for name, tensor in each.items()} for each in (expected, found))
    if wrong := [name for name in wanted | got if wanted.get(name) != got.get(name)]:
        raise CheckpointError(
            f"The weights in {source} do not fit its {config_file}: {wrong[0]} is {got.get(wrong[0], 'absent')} "
            f"and should be {wanted.get(wrong[0], 'absent')} ({len(wrong)} tensors differ). "
            "Check that all its files come from one training run."
        )


def build_model(config: ModelConfig, tensors: dict[str, Tensor], folder: Path, config_file: str) -> AnchorAlignModel:
    model = AnchorAlignModel.without_weights(config)
    check_shapes(model.state_dict(), tensors, folder, config_file)
    model.load_state_dict(tensors, assign=True)
    return model
