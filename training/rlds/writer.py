"""Gathers encoded episodes into shards, beside the files that describe them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from anchor_align_ros.robot.profile import Profile
from training.files import durable_file, write_json
from training.rlds import layout
from training.rlds.example import Example
from training.rlds.features import features_tree
from training.rlds.records import Place, read_record, write_record

SHARD_BYTES = 128 * 2**20


def write_dataset(
    folder: Path, name: str, splits: Mapping[str, Sequence[Place]], supplement: layout.Supplement
) -> None:
    """`splits` says where each episode's record lies now. Readers look for the file that comes last."""
    states, actions, described = [], [], []
    for split, places in splits.items():
        shards = _shards(places)
        for index, shard in enumerate(shards):
            with durable_file(
                folder / layout.shard_name(layout.SHARD_TEMPLATE, name, split, index, len(shards))
            ) as file:
                for place in shard:
                    example = Example(read_record(place))
                    write_record(file, [example.data])
                    states.append(example.floats(layout.STATE))
                    actions.append(example.floats(layout.ACTION))
        described.append(
            {
                "name": split,
                "shardLengths": [str(len(shard)) for shard in shards],
                "numBytes": str(sum(place.size for place in places)),
                "filepathTemplate": layout.SHARD_TEMPLATE,
            }
        )
    write_json(folder / layout.STATISTICS_FILE, {name: _statistics(supplement.profile, states, actions)})
    write_json(folder / layout.SUPPLEMENT_FILE, supplement.model_dump(mode="json"))
    write_json(folder / layout.FEATURES_FILE, features_tree(layout.features_of(supplement.profile)))
    info = {"name": name, "version": layout.VERSION, "fileFormat": "tfrecord", "splits": described}
    write_json(folder / layout.INFO_FILE, info)


def _shards(places: Sequence[Place]) -> list[list[Place]]:
    shards: list[list[Place]] = []
    size = SHARD_BYTES
    for place in places:
        if (size := size + place.size) > SHARD_BYTES:
            shards.append([])
            size = place.size
        shards[-1].append(place)
    return shards


def channel_statistics(rows: np.ndarray) -> dict[str, list[float]]:
    rows = rows.astype(np.float64)
    figures = {"mean": rows.mean(0), "std": rows.std(0), "min": rows.min(0), "max": rows.max(0)}
    figures["q01"], figures["q99"] = np.quantile(rows, [0.01, 0.99], axis=0)
    return {name: values.tolist() for name, values in figures.items()}


def _statistics(profile: Profile, states: list[np.ndarray], actions: list[np.ndarray]) -> dict[str, Any]:
    """In the layout of a checkpoint's, over all splits, as OpenVLA computes them."""
    action_rows = np.concatenate(actions).reshape(-1, len(profile.action.channels))
    is_scaled = [index not in profile.gripper_indices for index in range(action_rows.shape[1])]
    return {
        "action": {**channel_statistics(action_rows), "mask": is_scaled},
        "proprio": channel_statistics(np.concatenate(states).reshape(len(action_rows), -1)),
        "num_transitions": len(action_rows),
        "num_trajectories": len(actions),
    }
