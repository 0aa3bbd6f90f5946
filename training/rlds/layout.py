"""The keys and files of the datasets that we write. docs/datasets.md describes them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from anchor_align_ros.robot.profile import Profile, StoredProfile
from training.episodes import Episode, image_key
from training.rlds.example import encode_example
from training.rlds.features import Feature

VERSION = "1.0.0"
INFO_FILE, FEATURES_FILE = "dataset_info.json", "features.json"
SUPPLEMENT_FILE, STATISTICS_FILE = "anchor_align.json", "dataset_statistics.json"
SHARD_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"

OBSERVATION = "steps/observation/"
STATE, ACTION, INSTRUCTION = OBSERVATION + "state", "steps/action", "steps/language_instruction"
STAMP, IS_TERMINAL = "steps/stamp_ns", "steps/is_terminal"
SOURCE, INDEX_IN_SOURCE = "episode_metadata/file_path", "episode_metadata/index_in_source"


class Supplement(BaseModel):
    """What TFDS has no place for."""

    format_version: Literal[1]
    profile: StoredProfile
    conversion: dict[str, Any] = {}  # its settings, and what it said of each source


def shard_name(template: str, dataset: str, split: str, index: int, count: int) -> str:
    fields = {"DATASET": dataset, "SPLIT": split, "FILEFORMAT": "tfrecord", "SHARD_INDEX": f"{index:05}"}
    fields |= {"NUM_SHARDS": f"{count:05}", "SHARD_X_OF_Y": f"{index:05}-of-{count:05}"}
    for field, text in fields.items():
        template = template.replace(f"{{{field}}}", text)
    return template


def features_of(profile: Profile) -> dict[str, Feature]:
    assert profile.image_size_px is not None
    state, action, image_shape = profile.state, profile.action, (profile.image_size_px, profile.image_size_px, 3)
    return {
        **{
            OBSERVATION + image_key(camera): Feature("image", shape=image_shape, description=f"The {camera} camera.")
            for camera in profile.camera_names
        },
        STATE: Feature("tensor", "float32", (len(state.channels),), description=", ".join(state.channels)),
        ACTION: Feature(
            "tensor",
            "float32",
            (len(action.channels),),
            description=f"{', '.join(action.channels)}: {action.source} {action.space}, gripper {action.gripper}",
        ),
        INSTRUCTION: Feature("text"),
        STAMP: Feature("tensor", "int64", description="The observation's time."),
        "steps/reward": Feature("tensor", "float32", description="1 on a demonstration's last step."),
        "steps/discount": Feature("tensor", "float32"),
        "steps/is_first": Feature("tensor", "bool"),
        "steps/is_last": Feature("tensor", "bool"),
        IS_TERMINAL: Feature("tensor", "bool", description="False throughout an episode that a gap ended."),
        SOURCE: Feature("text", description="The bag or file that the episode came from."),
        INDEX_IN_SOURCE: Feature("tensor", "int64", description="Its demonstration's place there, from 0."),
    }


def encode_episode(episode: Episode, jpegs: Mapping[str, Sequence[bytes]]) -> list[bytes]:
    assert episode.stamps_ns is not None
    steps = np.arange(len(episode))
    is_last = steps == steps[-1]
    return encode_example(
        {
            **{OBSERVATION + image_key(camera): images for camera, images in jpegs.items()},
            STATE: episode.states.astype(np.float32),
            ACTION: episode.actions.astype(np.float32),
            INSTRUCTION: [episode.instruction.encode()] * len(episode),
            STAMP: episode.stamps_ns,
            "steps/reward": (is_last & episode.is_complete).astype(np.float32),
            "steps/discount": np.ones(len(episode)),
            "steps/is_first": steps == 0,
            "steps/is_last": is_last,
            IS_TERMINAL: is_last & episode.is_complete,
            SOURCE: [episode.source.encode()],
            INDEX_IN_SOURCE: np.array([episode.index_in_source]),
        }
    )
