"""Times whole conversions of bags that it writes itself."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import numpy as np

from anchor_align_ros.errors import AnchorAlignError, InputError
from anchor_align_ros.observation.streams import NS_PER_S
from anchor_align_ros.recording.bag_writer import BagWriter
from anchor_align_ros.robot.profile_files import load_robot_profile
from anchor_align_ros.workers import core_count
from training.readers.opening import open_dataset

_PROFILE, _SIZE_PX = "xarm7", 256
_ROUNDS = 3
_WIDTH, _HEIGHT, _CAMERA_HZ, _JOINT_HZ = 640, 480, 30, 100


def measure_conversion(counts: Sequence[int], seconds: float, cold: bool) -> dict[str, Any]:
    bag_bytes = seconds * _CAMERA_HZ * 2 * _WIDTH * _HEIGHT * 3
    with tempfile.TemporaryDirectory(prefix="bench_convert_") as name:
        folder, runs, written = Path(name), [], 0
        if shutil.disk_usage(folder).free < (needed := 1.1 * max(counts) * bag_bytes):
            raise InputError(f"These bags need {needed / 1e9:.1f} GB in {folder.parent}. Use fewer, or set TMPDIR.")
        for count in sorted(counts):
            for seed in range(written, count):
                _write_bag(folder / "bags" / f"demo_{seed:04}", seconds, seed)
            written = count
            runs.append({"bags": count, "bag_gb": count * bag_bytes / 1e9, **_compare(folder, count * seconds, cold)})
    return {"cores": core_count(), "seconds_per_bag": seconds, "cold": cold, "runs": runs}


def _write_bag(folder: Path, seconds: float, seed: int) -> None:
    """An arm that never rests, so no step is trimmed, before a scene with texture and noise."""
    profile, random = load_robot_profile(_PROFILE), np.random.default_rng(seed)
    texture = cv2.resize(random.integers(0, 240, (_HEIGHT // 6, _WIDTH // 12, 3), np.uint8), (_WIDTH, 2 * _HEIGHT))
    texture += random.integers(0, 8, texture.shape, np.uint8)
    bag, phases = BagWriter(folder), random.uniform(0, 2 * np.pi, 7)
    start_ns, frame = (1_800_000_000 + 1000 * seed) * NS_PER_S, 0
    for time_s in np.arange(0, seconds, 1 / _JOINT_HZ):
        joints = profile.robot.arms[0].home + 0.2 * np.sin(time_s + phases)
        readings = dict(zip(profile.sensor_channels, [*joints, 0.5 + 0.5 * np.cos(2 * time_s)], strict=True))
        bag.write_joints(profile.state.topic, start_ns + round(time_s * NS_PER_S), readings)
        if frame / _CAMERA_HZ < time_s + 1 / _JOINT_HZ:
            for index, camera in enumerate(profile.cameras):
                top = (frame + 100 * index) % _HEIGHT
                bag.write_image(
                    camera.topic, start_ns + frame * NS_PER_S // _CAMERA_HZ, texture[top : top + _HEIGHT], ""
                )
            frame += 1
    bag.close()


def _compare(folder: Path, recorded_s: float, cold: bool) -> dict[str, Any]:
    bags, out = folder / "bags", folder / "data"
    options = ["--profile", _PROFILE, "--instruction", "wave", "--out", str(out), "--overwrite"]
    commands = {
        "convert": ["anchor_align_ros.cli", "convert", str(bags), *options],
        "plain": ["training.benches.plain_converter", str(bags), _PROFILE, str(_SIZE_PX), str(folder / "plain")],
    }
    figures: dict[str, Any] = {}
    rounds = defaultdict(list)
    for name in _ROUNDS * list(commands):  # in turns, because a disk is slow for a while after being filled
        _settle(bags, cold)
        rounds[name].append(_run([sys.executable, "-P", "-m", *commands[name]]))
    for name, measured in rounds.items():
        elapsed_s, peak_mb = median(seconds for seconds, _ in measured), max(memory for _, memory in measured)
        figures[name] = {"seconds": elapsed_s, "times_real_time": recorded_s / elapsed_s, "peak_memory_mb": peak_mb}
    figures["steps"] = sum(map(len, open_dataset(out)))
    return figures | {"speedup": figures["plain"]["seconds"] / figures["convert"]["seconds"]}


def _settle(bags: Path, cold: bool) -> None:
    """Neither side pays for writing the bags."""
    for path in bags.glob("*/*.mcap"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            if cold:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _run(command: list[str]) -> tuple[float, float]:
    """From start to exit, and the memory of its largest process."""
    started_s = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise AnchorAlignError("A conversion failed. See its output above.")
    return time.perf_counter() - started_s, usage.ru_maxrss / 1024
