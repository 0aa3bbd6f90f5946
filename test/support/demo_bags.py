"""A made-up xArm7 demonstration, and writers of bags that share no code with our readers."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from anchor_align_ros.robot.profile_files import load_robot_profile
from training.conversion.options import ConvertOptions, EpisodeOptions
from training.conversion.run import Conversion
from training.readers.opening import open_dataset

XARM = load_robot_profile("xarm7")
JOINTS, HOME = XARM.robot.arms[0].joints, np.array(XARM.robot.arms[0].home)
PRIMARY, WRIST, STATE = (f"/{part.topic}" for part in (*XARM.cameras, XARM.state))
START_NS = 1_700_000_000_250_000_000
INSTRUCTION = "lift the mug"
CUSTOM = {"lab_msgs/msg/Finger": "uint8 percent\n", "lab_msgs/msg/Hand": "std_msgs/Header header\nFinger[] fingers\n"}
TYPES = get_typestore(Stores.ROS2_JAZZY)
for _name, _text in CUSTOM.items():
    TYPES.register(get_types_from_msg(_text, _name))


@dataclass(frozen=True)
class Message:
    topic: str
    received_ns: int
    content: Any

    @property
    def type(self):
        return self.content.__msgtype__

    @property
    def time_s(self):
        return (self.received_ns - START_NS) / 1e9

    @property
    def data(self):
        return bytes(TYPES.serialize_cdr(self.content, self.type))

    def changed(self, **fields):
        return replace(self, content=replace(self.content, **fields))


def make(type_name, *fields, **named):
    return TYPES.types[type_name.replace("/", "/msg/")](*fields, **named)


def ns(time_s):
    return START_NS + round(time_s * 1e9)


def header(stamp_ns):
    return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), "")


def plain(topic, time_s, type_name, *fields):
    return Message(topic, ns(time_s), make(type_name, *fields))


def stamped(topic, time_s, type_name, *fields):
    return plain(topic, time_s, type_name, header(ns(time_s)), *fields)


def joint_state(time_s, positions, topic=STATE):
    numbers = np.array([*positions.values()], float), np.empty(0), np.empty(0)
    return stamped(topic, time_s, "sensor_msgs/JointState", list(positions), *numbers)


def pose(topic, time_s, numbers):
    parts = make("geometry_msgs/Point", *numbers[:3]), make("geometry_msgs/Quaternion", *numbers[3:])
    return stamped(topic, time_s, "geometry_msgs/PoseStamped", make("geometry_msgs/Pose", *parts))


def picture(number):
    """Red above, and below its number in eight black or white bars."""
    rgb = np.full((48, 64, 3), (220, 30, 20), np.uint8)
    rgb[24:] = np.repeat(255 * np.unpackbits(np.uint8(number % 256)), 8)[:, None]
    return rgb


def number_on(rgb):
    height, width, _ = rgb.shape
    return int(np.packbits(rgb[height * 3 // 4, width // 16 :: width // 8, 1] > 128)[0])


def image(topic, time_s, rgb):
    return stamped(topic, time_s, "sensor_msgs/Image", *rgb.shape[:2], "rgb8", 0, 3 * rgb.shape[1], rgb.ravel())


def sway(time_s, phase=0.0):
    return HOME + 0.2 * np.sin(time_s + phase + np.arange(7))


def grasp(time_s):
    """It closes on something wide from 1.0 to 1.2 s, and lets go from 2.0 to 2.2 s."""
    return np.interp(time_s, [1, 1.2, 2, 2.2], [1, 0.6, 0.6, 1])


def demo(seconds=3.0, joints=sway, opening=grasp, camera_hz=30, joint_hz=100, instruction=INSTRUCTION, wrist_lag_s=0):
    messages = [plain("/instruction", 0, "std_msgs/String", instruction)] if instruction else []
    for time_s in np.arange(int(seconds * joint_hz) + 1) / joint_hz:
        messages.append(
            joint_state(time_s, dict(zip(JOINTS, joints(time_s), strict=True)) | {"gripper": opening(time_s)})
        )
    for number in range(int(seconds * camera_hz) + 1):
        time_s = number / camera_hz
        messages += [image(PRIMARY, time_s, picture(number)), image(WRIST, time_s + wrist_lag_s, picture(number))]
    return in_order(messages)


def other_demo(number, **options):
    return shifted(demo(joints=lambda time_s: sway(time_s, number), **options), 100 * number)


def in_order(messages):
    return sorted(messages, key=lambda message: message.received_ns)


def shifted(messages, stamps_s, received_s=None):
    def shift(message):
        if hasattr(message.content, "header"):
            stamp = message.content.header.stamp
            message = message.changed(header=header(stamp.sec * 10**9 + stamp.nanosec + round(stamps_s * 1e9)))
        return replace(
            message, received_ns=message.received_ns + round(1e9 * (stamps_s if received_s is None else received_s))
        )

    return list(map(shift, messages))


def edited(messages, topics, edit):
    """`edit` gives a list of messages for each one on the topics."""
    return [new for message in messages for new in (edit(message) if message.topic in topics else [message])]


def without(messages, topic, from_s=-np.inf, to_s=np.inf):
    return [message for message in messages if not (message.topic == topic and from_s < message.time_s < to_s)]


def write_mcap(path, messages, compression="NONE", definitions=None, pack=bytes, **options):
    """By the format's own library."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        writer = McapWriter(file, **{"chunk_size": 100_000, "compression": CompressionType[compression]} | options)
        writer.start("ros2")

        @cache
        def channel(topic, type_name):
            text = (definitions or {}).get(type_name, TYPES.generate_msgdef(type_name, ros_version=2)[0])
            return writer.register_channel(topic, "cdr", writer.register_schema(type_name, "ros2msg", text.encode()))

        for each in messages:
            writer.add_message(channel(each.topic, each.type), each.received_ns, pack(each.data), each.received_ns)
        writer.finish()
    return path


def write_humble(path, messages, pack=bytes, keep_open=False):
    """Humble's tables, which hold no definitions. If it is kept open, its messages are only in its journal."""
    path.parent.mkdir(parents=True, exist_ok=True)
    database, topics = sqlite3.connect(path), list(dict.fromkeys((each.topic, each.type) for each in messages))
    database.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA wal_autocheckpoint=0;"
        * keep_open
        + "CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT, type TEXT, serialization_format TEXT);"
        "CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER, timestamp INTEGER, data BLOB);"
        "CREATE INDEX timestamp_idx ON messages (timestamp ASC);"
    )
    with database:
        database.executemany("INSERT INTO topics VALUES (NULL, ?, ?, 'cdr')", topics)
        rows = [(topics.index((each.topic, each.type)) + 1, each.received_ns, pack(each.data)) for each in messages]
        database.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?)", rows)
    if keep_open:
        return database
    with closing(database):
        return path


def write_folder(folder, messages, storage="MCAP", compression="NONE"):
    writer = rosbag2.Writer(folder, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connection = cache(lambda *names: writer.add_connection(*names, typestore=TYPES))
        for each in messages:
            writer.write(connection(each.topic, each.type), each.received_ns, each.data)
    return folder


def write_ros1(path, messages, compression=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer, noetic = rosbag1.Writer(path), get_typestore(Stores.ROS1_NOETIC)
    writer.chunk_threshold = 100_000
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    with writer:
        connection = cache(lambda *names: writer.add_connection(*names, typestore=noetic))
        for each in messages:
            writer.write(connection(each.topic, each.type), each.received_ns, TYPES.cdr_to_ros1(each.data, each.type))
    return path


class Converted:
    """A conversion in this process, by default to the `out` beside the first path."""

    def __init__(self, *paths, **options):
        options = {"profile": "xarm7", "out": paths[0].parent / "out", "image_size": 64, "val_share": 0} | options
        options["profile"] = options["profile"] and str(options["profile"])
        conversion = Conversion(paths, ConvertOptions.pick(options), EpisodeOptions.pick(options))
        self.summary, self.error = conversion.summary, None
        try:
            conversion.run()
        except ValueError as error:
            self.error = str(error)
        self.dataset = None if self.error else open_dataset(self.summary.folder)
        self.episodes = list(self.dataset or ())
        results = self.summary.sources.values()
        self.warnings = " ".join([*self.summary.warnings, *(line for each in results for line in each.warnings)])
        self.failures = " ".join(line for each in results for line in each.failures)

    @property
    def episode(self):
        """The only one, of a conversion that had nothing to say."""
        assert (self.error, self.failures, self.warnings, len(self.episodes)) == (None, "", "", 1)
        return self.episodes[0]


def times_s(episode):
    return (episode.stamps_ns - START_NS) / 1e9


def assert_same_motion(episode, expected, atol=0):
    np.testing.assert_allclose(episode.states, expected.states, rtol=0, atol=atol)
    np.testing.assert_allclose(episode.actions, expected.actions, rtol=0, atol=atol)
    assert list(episode.images) == list(expected.images)
    for camera, frames in episode.images.items():
        assert list(map(number_on, frames)) == list(map(number_on, expected.images[camera]))
