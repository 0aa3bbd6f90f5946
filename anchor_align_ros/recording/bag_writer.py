"""Writes a standard rosbag2 folder with one MCAP file."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from anchor_align_ros.observation.streams import NS_PER_S
from anchor_align_ros.recording.topics import bag_topic


@cache
def jazzy_types() -> Typestore:
    return get_typestore(Stores.ROS2_JAZZY)


class BagWriter:
    def __init__(self, folder: Path, compress: bool = False):
        self.folder = folder
        self._writer = Writer(folder, version=9, storage_plugin=StoragePlugin.MCAP)
        if compress:  # within the file, so every reader opens it as it is
            self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        self._writer.open()
        self._connections: dict[tuple[str, str], Any] = {}

    def write_serialized(self, topic: str, type_name: str, received_ns: int, data: bytes | memoryview) -> None:
        if (key := (bag_topic(topic), type_name)) not in self._connections:
            self._connections[key] = self._writer.add_connection(*key, typestore=jazzy_types())
        self._writer.write(self._connections[key], received_ns, data)

    def write_text(self, topic: str, stamp_ns: int, text: str) -> None:
        self._write(topic, "std_msgs/msg/String", stamp_ns, text)

    def write_joints(self, topic: str, stamp_ns: int, positions: Mapping[str, float]) -> None:
        numbers = np.fromiter(positions.values(), np.float64), np.empty(0), np.empty(0)
        self._write(topic, "sensor_msgs/msg/JointState", stamp_ns, _header(stamp_ns, ""), list(positions), *numbers)

    def write_image(self, topic: str, stamp_ns: int, rgb: np.ndarray, frame: str) -> None:
        height, width, _ = rgb.shape
        fields = _header(stamp_ns, frame), height, width, "rgb8", 0, 3 * width, rgb.ravel()
        self._write(topic, "sensor_msgs/msg/Image", stamp_ns, *fields)

    def close(self) -> None:
        self._writer.close()

    def _write(self, topic: str, type_name: str, stamp_ns: int, *fields: Any) -> None:
        types = jazzy_types()
        self.write_serialized(
            topic, type_name, stamp_ns, types.serialize_cdr(types.types[type_name](*fields), type_name)
        )


def _header(stamp_ns: int, frame: str) -> Any:
    types = jazzy_types().types
    return types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, NS_PER_S)), frame)
