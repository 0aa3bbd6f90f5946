"""features.json: the tree that gives each key of a record its type and shape."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from anchor_align_ros.observation.pixels import decode_stored
from training.rlds.example import Example

_CLASS_PREFIX = "tensorflow_datasets.core.features."
STEPS = "steps"


@dataclass(frozen=True)
class Feature:
    kind: Literal["tensor", "image", "text"]
    dtype: str = "uint8"
    shape: tuple[int, ...] = ()  # of one step's value; -1 where it varies
    encoding: str = "none"
    description: str = ""

    def read(self, example: Example, key: str) -> np.ndarray:
        """One row for each step, or a single row outside the steps. Text comes as bytes, as from TFDS."""
        if self.kind == "image":
            return np.array([decode_stored(image) for image in example.strings(key)])
        if self.kind == "text" or self.dtype in ("string", "object"):
            values = np.array(example.strings(key), object)
        elif self.encoding != "none":
            strings = example.strings(key)
            values = np.frombuffer(
                b"".join(map(zlib.decompress, strings) if self.encoding == "zlib" else strings), self.dtype
            )
        else:
            values = (example.floats(key) if "float" in self.dtype else example.integers(key)).astype(self.dtype)
        return values.reshape(-1, *self.shape)

    def node(self) -> dict[str, Any]:
        shape = {"dimensions": list(map(str, self.shape))} if self.shape else {}
        if self.kind == "text":
            node = _node("text_feature.Text", text={})
        elif self.kind == "image":
            node = _node("image_feature.Image", image={"shape": shape, "dtype": self.dtype, "encodingFormat": "jpeg"})
        else:
            tensor = {"shape": shape, "dtype": self.dtype, "encoding": self.encoding}
            node = _node("tensor_feature.Tensor" if self.shape else "scalar.Scalar", tensor=tensor)
        return node | {"description": self.description}


def _node(class_name: str, **body: Any) -> dict[str, Any]:
    return {"pythonClassName": _CLASS_PREFIX + class_name, **body}


def features_tree(features: Mapping[str, Feature]) -> dict[str, Any]:
    """From slash-joined keys."""
    groups: dict[str, dict[str, Feature]] = {}
    for key, feature in features.items():
        name, _, rest = key.partition("/")
        groups.setdefault(name, {})[rest] = feature
    nodes = {name: group[""].node() if "" in group else features_tree(group) for name, group in groups.items()}
    if STEPS in nodes:
        nodes[STEPS] = _node("dataset_feature.Dataset", sequence={"feature": nodes[STEPS], "length": "-1"})
    return _node("features_dict.FeaturesDict", featuresDict={"features": nodes})


def flat_features(node: Mapping[str, Any], key: str = "") -> Iterator[tuple[str, Feature]]:
    """By slash-joined key. Kinds that no policy reads, such as depth maps and ragged lists, are left out."""
    if "featuresDict" in node:
        for name, child in node["featuresDict"]["features"].items():
            yield from flat_features(child, f"{key}/{name}" if key else name)
    elif "sequence" in node and key == STEPS:
        yield from flat_features(node["sequence"]["feature"], key)
    elif "text" in node:
        yield key, Feature("text")
    elif "classLabel" in node:
        yield key, Feature("tensor", "int64")
    elif body := node.get("image") or node.get("tensor"):
        shape = tuple(map(int, body.get("shape", {}).get("dimensions", ())))
        feature = Feature(
            "image" if "image" in node else "tensor", body["dtype"], shape, body.get("encoding") or "none"
        )
        if (feature.dtype, shape[-1:]) == ("uint8", (3,)) if "image" in node else -1 not in shape:
            yield key, feature
