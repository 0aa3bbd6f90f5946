"""LeRobot's v3 datasets. They do not say what their numbers mean, so those come as they are stored."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from anchor_align_ros.errors import InputError, needs_extra
from anchor_align_ros.observation.pixels import decode_stored
from training.episodes import Episode, EpisodeSource, Frames, camera_name
from training.files import parsing

_INFO, _STATE, _ACTION = "meta/info.json", "observation.state", "action"
_KIND = "a LeRobot v3 dataset's"
_MAX_READ_ON_S = 0.5  # further ahead, seeking is faster


def _read_table(path: Path, **options: Any) -> Any:
    with needs_extra("datasets"):
        from pyarrow import parquet

    with parsing(path, _KIND), path.open("rb") as file:
        return parquet.read_table(file, use_threads=False, **options)


class _Video:
    """Many episodes share one file. Frames that are asked for in order cost no seek."""

    def __init__(self, path: Path, rate_hz: float):
        self._path, self._half_frame_s = path, 0.5 / rate_hz
        self._opened_by: int | None = None
        self._frames: Iterator[Any] = iter(())
        self._last_s = -np.inf

    def __reduce__(self) -> tuple[Any, ...]:
        return _Video, (self._path, 0.5 / self._half_frame_s)

    def frame_at(self, time_s: float) -> np.ndarray:
        with needs_extra("datasets"):
            import av
            from av.video.reformatter import VideoReformatter

        with parsing(self._path, _KIND):
            # A forked worker would share the file's position, and wait for ever for threads that it did not inherit.
            if self._opened_by != os.getpid():
                self._container, self._to_rgb = av.open(str(self._path.absolute())), VideoReformatter()
                self._container.streams.video[0].codec_context.thread_count = 1
                self._opened_by, self._last_s = os.getpid(), -np.inf
            if not self._half_frame_s < time_s - self._last_s < _MAX_READ_ON_S:
                stream = self._container.streams.video[0]
                self._container.seek(int((time_s + self._half_frame_s) / (stream.time_base or 1)), stream=stream)
                self._frames = self._container.decode(stream)
            frame = next((frame for frame in self._frames if frame.time > time_s - self._half_frame_s), None)
            self._last_s = frame.time if frame else -np.inf
            if frame is None or frame.time > time_s + self._half_frame_s:
                raise ValueError(f"it has no frame at {time_s:.3f} s")
            return self._to_rgb.reformat(frame, format="rgb24", threads=1).to_ndarray()


class LeRobotDataset(EpisodeSource):
    def __init__(self, folder: Path):
        self._folder, self.name, self.profile = folder, folder.resolve().name, None
        with parsing(folder / _INFO, _KIND):
            self._info = json.loads((folder / _INFO).read_bytes())
            if not (version := str(self._info["codebase_version"])).startswith("v3"):
                raise InputError(f"{folder} is in LeRobot's format {version}. Convert it to v3.0 with LeRobot.")
            self.rate_hz, features = float(self._info["fps"]), self._info["features"]
            self.state_names, self.action_names = (_names(features[key]) for key in (_STATE, _ACTION))
            self._videos, self._pictures = (
                [key for key, feature in features.items() if feature["dtype"] == kind and 3 in feature["shape"]]
                for kind in ("video", "image")
            )
            tables = [_read_table(path) for path in sorted(folder.glob("meta/episodes/*/*.parquet"))]
            self._episodes = [
                row
                for table in tables
                for row in table.select(
                    [name for name in table.column_names if not name.startswith("stats/")]
                ).to_pylist()
            ]
            if len(self._episodes) != self._info["total_episodes"]:
                raise ValueError(
                    f"meta/episodes lists {len(self._episodes)} of its {self._info['total_episodes']} episodes"
                )

    @staticmethod
    def is_at(path: Path) -> bool:
        return (path / _INFO).is_file()

    def __len__(self) -> int:
        return len(self._episodes)

    def __getitem__(self, index: int) -> Episode:
        row = self._episodes[index]
        with parsing(self._folder, _KIND):
            steps = _read_table(
                self._file(row, "data_path", "data"),
                columns=[_STATE, _ACTION, "timestamp", "frame_index", *self._pictures],
                filters=[("episode_index", "=", row["episode_index"])],
            ).sort_by("frame_index")
            if len(steps) != row["length"]:
                raise ValueError(f"episode {row['episode_index']} has {len(steps)} of its {row['length']} steps")
            times_s = steps["timestamp"].to_numpy().astype(np.float64)
            images = {
                key: Frames([each["bytes"] for each in steps[key].to_pylist()], bytes, decode_stored)
                for key in self._pictures
            }
            for key in self._videos:
                video = _Video(self._file(row, "video_path", f"videos/{key}"), self.rate_hz)
                images[key] = Frames((row[f"videos/{key}/from_timestamp"] + times_s).tolist(), video.frame_at)
            return Episode(
                next(iter(row["tasks"]), ""),
                np.array(steps[_STATE].to_pylist(), np.float32).reshape(len(steps), -1),
                np.array(steps[_ACTION].to_pylist(), np.float32).reshape(len(steps), -1),
                {camera_name(key.rpartition(".")[2]): frames for key, frames in images.items()},
                source=self.name,
                index_in_source=row["episode_index"],
            )

    def _file(self, row: dict[str, Any], template: str, column: str) -> Path:
        numbers = {part: row[f"{column}/{part}"] for part in ("chunk_index", "file_index")}
        return self._folder / self._info[template].format(video_key=column.removeprefix("videos/"), **numbers)


def _names(feature: dict[str, Any]) -> list[str]:
    """Some datasets nest them under a word such as `motors`."""
    names = feature.get("names") or []
    names = next(iter(names.values())) if isinstance(names, dict) else names
    return [str(name).removesuffix(".pos") for name in names] if isinstance(names, list) else []
