"""CALVIN's training or validation folder. An episode is one window that has a language label."""

import pickle
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from anchor_align_ros.errors import InputError
from anchor_align_ros.robot.profile_files import load_profile
from training.episodes import Episode, EpisodeSource, Frames
from training.files import parsing

_LABELS = "lang_annotations/auto_lang_ann.npy"
_CAMERAS = {"primary": "rgb_static", "wrist": "rgb_gripper"}
_STATE_COLUMNS = [0, 1, 2, 3, 4, 5, 6, 14]  # the pose, the opening and the gripper's last command
_KIND = "CALVIN's"


class _ArrayUnpickler(pickle.Unpickler):
    """The labels are pickled, and np.load would run whatever a downloaded file asks for."""

    def find_class(self, module: str, name: str) -> Any:
        builders = {"ndarray": np.ndarray, "dtype": np.dtype}
        builders |= {"_reconstruct": np.empty(0).__reduce__()[0], "scalar": np.int64().__reduce__()[0]}  # type: ignore[dict-item]
        if module.partition(".")[0] != "numpy" or name not in builders:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only arrays are unpickled")
        return builders[name]


class CalvinFolder(EpisodeSource):
    def __init__(self, folder: Path):
        self._folder, self.name, self.profile = folder, folder.resolve().name, load_profile("calvin")
        with parsing(folder / _LABELS, _KIND), (folder / _LABELS).open("rb") as file:
            np.lib.format.read_magic(file)
            np.lib.format.read_array_header_1_0(file)
            labels = _ArrayUnpickler(file).load().item()
            self._windows = list(zip(labels["language"]["ann"], labels["info"]["indx"], strict=True))
        with parsing(path := folder / "ep_start_end_ids.npy", _KIND):
            self._play_starts = np.sort(np.load(path)[:, 0])
        if (step_file := next(folder.glob("episode_*.npz"), None)) is None:
            raise InputError(f"{folder} has no episode_*.npz. Unpack the whole of CALVIN's archive.")
        self._digits = len(step_file.stem.removeprefix("episode_"))

    @staticmethod
    def is_at(path: Path) -> bool:
        return (path / _LABELS).is_file()

    def __len__(self) -> int:
        return len(self._windows)

    def __getitem__(self, index: int) -> Episode:
        instruction, (first, last) = self._windows[index]
        steps = range(first, last + 1)
        states = np.array([self._read("robot_obs", step)[_STATE_COLUMNS] for step in steps], np.float32)
        actions = np.array([self._read("rel_actions", step) for step in steps], np.float32)
        actions[:, -1] = actions[:, -1].clip(0, 1)  # CALVIN's is -1 for closed
        return Episode(
            str(instruction).strip(),
            states,
            actions,
            {camera: Frames(steps, partial(self._read, key)) for camera, key in _CAMERAS.items()},
            source=self.name,
            index_in_source=range(len(self))[index],
            split="val" if self.name == "validation" else "train",
            demo=f"{self.name} {np.searchsorted(self._play_starts, first, 'right')}",  # windows overlap within one play
        )

    def _read(self, key: str, step: int) -> np.ndarray:
        path = self._folder / f"episode_{step:0{self._digits}}.npz"
        with parsing(path, _KIND), np.load(path) as arrays:
            return arrays[key]
