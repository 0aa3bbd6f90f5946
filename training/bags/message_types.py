"""Turns a message's bytes into fields. Only the types that are used are ever parsed."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from anchor_align_ros.errors import InputError
from anchor_align_ros.recording.bag_writer import jazzy_types
from training.bags.storage import Topic

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
JOINT_STATE_TYPE = "sensor_msgs/msg/JointState"
_STORES = {"cdr": Stores.ROS2_JAZZY, "ros1": Stores.ROS1_NOETIC}


@cache
def _noetic_types() -> Typestore:
    return get_typestore(Stores.ROS1_NOETIC)


class MessageTypes:
    """A standard type is decoded by its standard definition, so a bag's empty or ancient one does no harm."""

    def __init__(self, msg_folder: Path | None = None):
        self._msg_folder = msg_folder
        self._stores: dict[tuple[str, str], Typestore] = {}
        self._has_header: dict[tuple[str, str], bool] = {}

    def decode(self, topic: Topic, data: bytes) -> Any:
        """Raises SerdeError for a damaged message, and InputError for a type that cannot be had."""
        store = self._stores.get((topic.encoding, topic.type)) or self._load(topic)
        decode = store.deserialize_cdr if topic.encoding == "cdr" else store.deserialize_ros1
        try:
            return decode(memoryview(data), topic.type)
        except (AssertionError, IndexError) as error:
            raise SerdeError(repr(error)) from error

    def has_header(self, topic: Topic) -> bool:
        """False too for a type that cannot be had."""
        if (key := (topic.encoding, topic.type)) not in self._has_header:
            self._has_header[key] = False
            with suppress(InputError):
                fields = self._load(topic).fielddefs[topic.type][1]
                self._has_header[key] = "std_msgs/msg/Header" in repr(fields[:1])
        return self._has_header[key]

    def _load(self, topic: Topic) -> Typestore:
        if topic.encoding not in _STORES:
            raise InputError(f"{topic.name} is encoded as {topic.encoding!r}, and not as ROS messages.")
        store = jazzy_types() if topic.encoding == "cdr" else _noetic_types()
        if topic.type not in store.fielddefs:
            store = get_typestore(_STORES[topic.encoding])
            try:
                self._register(store, topic)
            except (TypesysError, ValueError) as error:
                raise InputError(f"The definition of {topic.type} on {topic.name} cannot be parsed: {error}") from None
        self._stores[topic.encoding, topic.type] = store
        return store

    def _register(self, store: Typestore, topic: Topic) -> None:
        types = _parse(topic.definition, topic.type) if topic.definition.strip() else {}
        while True:
            store.register({name: fields for name, fields in types.items() if name not in store.fielddefs})
            try:
                store.get_msgdef(topic.type)
                return
            except (KeyError, TypesysError):
                missing = next(name for name in _used_types(store, topic.type) if name not in store.fielddefs)
                types = get_types_from_msg(self._msg_file(missing, topic).read_text(encoding="utf-8-sig"), missing)

    def _msg_file(self, name: str, topic: Topic) -> Path:
        package, _, message = name.partition("/msg/")
        files = sorted(self._msg_folder.resolve().rglob("*.msg")) if self._msg_folder else []
        files = [file for file in files if file.stem == message]
        if len(files) > 1:
            files = [file for file in files if package in file.parts]
        if not files:
            raise InputError(
                f"The bag has no definition of {name}, which {topic.name} needs. "
                f"Give --msg-dir a folder that holds {message}.msg."
            )
        return files[0]


def _parse(definition: str, name: str) -> dict[str, Any]:
    if not re.search(r"^\s*module \w+", definition, re.MULTILINE):
        return get_types_from_msg(definition, name)
    parts = filter(str.strip, re.split(r"={80}\nIDL: .*\n", definition))
    return {name: fields for part in parts for name, fields in get_types_from_idl(part).items()}


def _used_types(store: Typestore, name: str) -> list[str]:
    """The type, and all that stand in its fields, as far as they are known."""
    fields = store.fielddefs[name][1] if name in store.fielddefs else []
    inner = re.findall(r"\w+/msg/\w+", repr(fields))
    return [name, *(used for each in inner for used in _used_types(store, each))]
