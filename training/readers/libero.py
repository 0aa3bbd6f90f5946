"""LIBERO's HDF5 files, one for each task, as first published or as regenerated at 256 px."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from anchor_align_ros.errors import needs_extra
from anchor_align_ros.robot.profile_files import load_profile
from training.episodes import Episode, EpisodeSource, Frames
from training.files import natural_order, parsing

_CAMERAS = {"primary": "agentview_rgb", "wrist": "eye_in_hand_rgb"}
_KIND = "a LIBERO HDF5 file"


def with_our_gripper(actions: np.ndarray) -> np.ndarray:
    """LIBERO's is -1 for open and 1 for closed."""
    return np.column_stack([actions[:, :-1], 1 - actions[:, -1].clip(0, 1)])


class LiberoFile(EpisodeSource):
    def __init__(self, path: Path):
        self._path, self.name, self.profile = path, path.stem, load_profile("libero")
        # As the published datasets have it: the file's name without its scene.
        self._instruction = re.sub(r"^.*SCENE\d+_|_demo$", "", path.stem).replace("_", " ")
        with parsing(path, _KIND), self._open() as file:
            self._demos = sorted(file["data"], key=natural_order)
            self._is_flipped = file["data"].attrs.get("macros_image_convention") == "opencv"

    @staticmethod
    def is_at(path: Path) -> bool:
        return path.suffix.lower() in (".hdf5", ".h5") and path.is_file()

    def __len__(self) -> int:
        return len(self._demos)

    def __getitem__(self, index: int) -> Episode:
        name = self._demos[index]
        with parsing(self._path, _KIND), self._open() as file:
            demo = file["data"][name]
            actions = with_our_gripper(demo["actions"][()].astype(np.float32))
            states = np.hstack([demo["obs/ee_states"], demo["obs/gripper_states"]]).astype(np.float32)
            images = {
                camera: Frames(range(len(demo["obs"][key])), partial(self._frame, demo["obs"][key].name))
                for camera, key in _CAMERAS.items()
            }
            return Episode(self._instruction, states, actions, images, self._path.name, int(name.rpartition("_")[2]))

    def _frame(self, key: str, step: int) -> np.ndarray:
        """The profile's images are OpenGL's renders turned by 180 degrees."""
        with parsing(self._path, _KIND), self._open() as file:
            return file[key][step][:: 1 if self._is_flipped else -1, ::-1]

    def _open(self) -> Any:
        with needs_extra("datasets"):
            import h5py

        return h5py.File(self._path, "r", locking=False)
