"""The benchmark's baseline: one process that decodes every message, and keeps the newest at each step.

It resizes and encodes only the frames that it keeps, with one OpenCV call each, and checks nothing.
"""

import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from rosbags.highlevel import AnyReader

from anchor_align_ros.observation.images import decode_image
from anchor_align_ros.observation.pixels import encode_jpeg
from anchor_align_ros.observation.streams import NS_PER_S, joint_readings
from anchor_align_ros.recording.topics import bag_topic
from anchor_align_ros.robot.action_space import ActionSpace
from anchor_align_ros.robot.profile import RobotProfile
from anchor_align_ros.robot.profile_files import load_robot_profile
from training.episodes import Episode
from training.rlds.layout import encode_episode
from training.rlds.records import write_record


def _encode_bag(path: Path, profile: RobotProfile, size_px: int) -> list[bytes]:
    cameras = {bag_topic(camera.topic): camera.name for camera in profile.cameras}
    newest: dict[str, Any] = {}
    jpegs: dict[str, list[bytes]] = {camera: [] for camera in profile.camera_names}
    stamps_ns: list[int] = []
    readings = []
    with AnyReader([path]) as reader:
        for connection, time_ns, data in reader.messages():
            message: Any = reader.deserialize(data, connection.msgtype)
            if connection.topic in cameras:
                newest[cameras[connection.topic]] = decode_image(message)
            elif hasattr(message, "position"):
                newest |= joint_readings(message.name, message.position)
            is_due = time_ns >= reader.start_time + len(stamps_ns) * NS_PER_S / profile.rate_hz
            if is_due and newest.keys() >= {*jpegs, *profile.sensor_channels}:
                stamps_ns.append(time_ns)
                readings.append([newest[name] for name in profile.sensor_channels])
                for camera, images in jpegs.items():
                    small = cv2.resize(newest[camera], (size_px, size_px), interpolation=cv2.INTER_AREA)
                    images.append(encode_jpeg(small))
    arms = ActionSpace(profile)
    path_taken = arms.measure(np.array(readings))
    states, actions = arms.state_vector(path_taken[:-1]), arms.actions(path_taken[1:], path_taken[0])
    episode = Episode("wave", states, actions, {}, path.name, stamps_ns=np.array(stamps_ns[:-1]))
    return encode_episode(episode, {camera: images[:-1] for camera, images in jpegs.items()})


def main(bags: str, profile: str, size_px: str, out: str) -> None:
    with open(out, "wb") as file:
        for path in sorted(Path(bags).iterdir()):
            write_record(file, _encode_bag(path, load_robot_profile(profile), int(size_px)))


if __name__ == "__main__":
    main(*sys.argv[1:])
