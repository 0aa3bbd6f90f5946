"""Runs under TFDS's own Python. It reads and writes what it is told to, and knows nothing of our code."""

import json
import pickle
import sys

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

# Or TFDS would ask cloud storage about each dataset.
tfds.core.utils.gcs_utils._is_gcs_disabled = True


def flat(tree, prefix=""):
    for key, value in tree.items():
        yield from flat(value, f"{prefix}{key}/") if isinstance(value, dict) else [(prefix + key, value)]


def episodes_of(builder):
    in_file_order = tfds.ReadConfig(interleave_cycle_length=1)
    for split in builder.info.splits:
        for episode in builder.as_dataset(split=split, read_config=in_file_order):
            episode["steps"] = next(iter(episode["steps"].batch(100_000)))
            yield split, {key: np.asarray(value.numpy()) for key, value in flat(episode)}


def write_foreign(folder):
    """Another lab's layout: PNG, packed float64, half precision, negative integers, labels, and a ragged list."""
    tensor = tfds.features.Tensor
    observation = {
        "cam_high": tfds.features.Image(shape=(None, None, 3), encoding_format="png"),
        "depth": tfds.features.Image(shape=(4, 6, 1), dtype=np.uint16),
        "state": tensor(shape=(3,), dtype=np.float64, encoding="zlib"),
        "force": tensor(shape=(2, 2), dtype=np.float16),
        "natural_language_instruction": tensor(shape=(), dtype=np.str_),
        "contacts": tfds.features.Sequence(np.int32),
    }
    step = {"observation": observation, "action": tensor(shape=(2,), dtype=np.float64), "mode": np.int32}
    features = tfds.features.FeaturesDict(
        {"steps": tfds.features.Dataset(step), "kind": tfds.features.ClassLabel(names=["a", "b"])}
    )
    random = np.random.default_rng(0)

    def make_step(number):
        seen = {
            "cam_high": random.integers(0, 256, (5, 7, 3), np.uint8),
            "depth": random.integers(0, 9000, (4, 6, 1), np.uint16),
            "state": random.normal(size=3),
            "force": random.normal(size=(2, 2)).astype(np.float16),
            "natural_language_instruction": "öffne die Tür",
            "contacts": [1, 2],
        }
        return {"observation": seen, "action": random.normal(size=2), "mode": -number}

    for shard, lengths in enumerate([(3, 1), (4,)]):
        with tf.io.TFRecordWriter(f"{folder}/lab-train.tfrecord-{shard:05}-of-00002") as writer:
            for length in lengths:
                writer.write(features.serialize_example({"steps": list(map(make_step, range(length))), "kind": "b"}))
    tfds.folder_dataset.write_metadata(
        data_dir=folder,
        features=features,
        filename_template=None,
        check_data=False,
        split_infos=[tfds.core.SplitInfo("train", [2, 1], 0)],
    )


def main(request_path, answer_path):
    with open(request_path) as file:
        request = json.load(file)
    write_foreign(request["foreign"])
    builders = {name: tfds.builder_from_directory(folder) for name, folder in request["folders"].items()}
    builders["by name"] = tfds.builder(request["name"], data_dir=request["root"])
    answer = {name: list(episodes_of(builder)) for name, builder in builders.items()}
    # As OpenVLA's loader reads: all splits, with the images left encoded.
    undecoded = builders["by name"].as_dataset(split="all", decoders={"steps": tfds.decode.SkipDecoding()})
    answer["undecoded"] = [episode["steps"]["observation"]["image"][0].numpy() for episode in undecoded]
    with open(answer_path, "wb") as file:
        pickle.dump(answer | {"version": tfds.__version__}, file)


main(*sys.argv[1:])
