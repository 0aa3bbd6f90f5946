"""Publishes a twin's cameras in wall time."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import Image

from anchor_align_ros.nodes.messages import image_message
from anchor_align_ros.observation.streams import NS_PER_S
from sim_bridge.twins.world import CAMERA_RATE_HZ, Cameras, World, add_sensor_noise
from sim_bridge.video import video_writer

_VIDEO_RATE_HZ = 10


class CameraFeed:
    """Benchmarks inject faults into the last camera by setting its public attributes."""

    def __init__(self, node: Node, world: World, lock: threading.Lock, stamp_ns: Callable[[], int]):
        self.published_s: deque[tuple[int, float]] = deque(maxlen=64)  # when each stamp's last image went out
        self._world, self._lock, self._stamp_ns = world, lock, stamp_ns
        self._publishers = {
            camera.name: node.create_publisher(Image, camera.topic, 2) for camera in world.profile.cameras
        }
        self.video_file: Path | None = None  # set it to start filming
        self._random = np.random.default_rng(0)
        self.reset()

    def reset(self) -> None:
        self.is_frozen = self.repeats = self.is_damaged = False
        self.clock_offset_s = 0.0

    def run(self, stop: threading.Event) -> None:
        with closing(Cameras(self._world)) as cameras, ExitStack() as filming:
            add_to_video, film_due_s = None, 0.0
            last: dict[str, np.ndarray] = {}
            due_s = time.monotonic()
            while not stop.wait(max(due_s - time.monotonic(), 0)):
                due_s = max(due_s + 1 / CAMERA_RATE_HZ, time.monotonic())
                with self._lock:
                    cameras.expose()
                    stamp_ns = self._stamp_ns()
                images = cameras.render()
                add_sensor_noise(images, self._random)
                *_, faulty = images
                last = images | ({faulty: last[faulty]} if self.repeats and last else {})
                self._publish(last, faulty, stamp_ns)
                if self.video_file and not add_to_video:
                    add_to_video = filming.enter_context(video_writer(self.video_file, _VIDEO_RATE_HZ))
                    film_due_s = due_s
                while add_to_video and film_due_s <= due_s:
                    add_to_video(images)
                    film_due_s += 1 / _VIDEO_RATE_HZ

    def _publish(self, images: dict[str, np.ndarray], faulty: str, stamp_ns: int) -> None:
        for camera, image in images.items():
            is_faulty = camera == faulty
            message = image_message(image, stamp_ns + is_faulty * round(self.clock_offset_s * NS_PER_S), camera)
            message.step += is_faulty and self.is_damaged
            if is_faulty:
                self.published_s.append((stamp_ns, time.monotonic()))
            if not (is_faulty and self.is_frozen):
                self._publishers[camera].publish(message)
