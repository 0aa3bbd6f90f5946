"""The bodies of the authors' POST /act: JSON, with arrays as json-numpy writes them. Nothing is unpickled."""

import base64
import json
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, FiniteFloat, TypeAdapter

from anchor_align_ros.errors import InputError, validating
from anchor_align_ros.inference.queries import Query

_JSON_OBJECT = TypeAdapter(dict[str, Any])


class _Array(BaseModel):
    content: Base64Bytes = Field(alias="__numpy__")
    dtype: str = Field(pattern=r"^[<>|=]?([iu][1248]|f[248])$")
    shape: list[Annotated[int, Field(gt=0)]] = Field(max_length=4)


class _Body(BaseModel):
    model_config = ConfigDict(extra="allow")

    instruction: str
    full_image: Any
    state: dict[str, Any] | list[FiniteFloat]


def read_query(body: bytes, cameras: Sequence[str]) -> tuple[Query, bool]:
    """Also says whether the body was wrapped in a string, as its answer must then be."""
    with validating("The request"):
        fields = _JSON_OBJECT.validate_json(body)
        if is_wrapped := isinstance(fields.get("encoded"), str):
            fields = _JSON_OBJECT.validate_json(fields["encoded"])
        given = _Body.model_validate(fields)
    keys = ["full_image", *(key for key in fields if "wrist" in key)]
    if len(keys) != len(cameras):
        raise InputError(
            f"The checkpoint takes images from the cameras {list(cameras)}, but the request has {keys}. "
            "Send the first as full_image, and the others in order under keys that contain 'wrist'."
        )
    images = {camera: _array(key, fields[key]) for camera, key in zip(cameras, keys, strict=True)}
    state = given.state if isinstance(given.state, list) else _array("state", given.state)
    return (images, state, given.instruction), is_wrapped


def _array(key: str, fields: Any) -> np.ndarray:
    if not isinstance(fields, dict):
        raise InputError(f"{key!r} is not a json-numpy array of numbers. Send it as json_numpy.dumps writes one.")
    with validating(f"{key!r} is not a json-numpy array of numbers"):
        array = _Array.model_validate(fields)
    if len(array.content) != math.prod(array.shape) * np.dtype(array.dtype).itemsize:
        raise InputError(f"{key!r} has {len(array.content)} bytes, which do not fill its shape and dtype.")
    return np.frombuffer(array.content, array.dtype).reshape(array.shape)


def write_query(images: Mapping[str, np.ndarray], state: np.ndarray, instruction: str) -> str:
    """As the authors' clients do."""
    first, *others = images.values()
    wrists = {f"wrist_image_{number}": frame for number, frame in enumerate(others)}
    return json.dumps({"instruction": instruction, "full_image": first, "state": state} | wrists, default=_fields_of)


def write_chunk(actions: np.ndarray, is_wrapped: bool) -> str:
    text = json.dumps(list(actions), default=_fields_of)
    return json.dumps(text) if is_wrapped else text


def _fields_of(array: np.ndarray) -> dict[str, Any]:
    return {"__numpy__": base64.b64encode(array.tobytes()).decode(), "dtype": array.dtype.str, "shape": array.shape}
