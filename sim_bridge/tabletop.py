"""The tabletop benchmarks: a twin under the arm node's controller, in simulated time with simulated latency."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np

from anchor_align_ros.errors import InputError
from anchor_align_ros.robot.profile_files import load_robot_profile
from sim_bridge.benchmark import environment_seed

if TYPE_CHECKING:
    from sim_bridge.twins.cell import Cell
    from sim_bridge.twins.world import Cameras

PROFILES = {"xarm7_tabletop": ("xarm7", "xarm7"), "yam_tabletop": ("yam_bimanual", "yam")}  # and the arm model
TIME_LIMIT_S = 20


class Tabletop:
    task_count = 1
    default_episodes, episodes_per_task = 20, 1000

    def __init__(self, name: str, profile: str | None = None, latency_ms: float | None = None):
        default_profile, model = PROFILES[name]
        self.profile_name, self._latency_s = profile or default_profile, (latency_ms or 0) / 1000
        self._profile = load_robot_profile(self.profile_name)
        if self._profile.robot.model is None or self._profile.robot.model.name != model:
            raise InputError(f"{name} needs a profile for the arm model {model!r}, such as {default_profile}.")
        self.max_steps = round(TIME_LIMIT_S * self._profile.rate_hz)

    @contextmanager
    def start(self, task: int, episode: int, seed: int) -> Iterator["TabletopEpisode"]:
        from sim_bridge.twins.cell import Cell
        from sim_bridge.twins.world import Cameras

        layout_seed = environment_seed(seed, task, episode)
        cell = Cell(self._profile, layout_seed)
        with closing(Cameras(cell.twin.world)) as cameras:
            yield TabletopEpisode(cell, cameras, layout_seed, self._latency_s)

    def versions(self) -> dict[str, str]:
        return {"mujoco": version("mujoco"), "renderer": os.environ["MUJOCO_GL"]}


class TabletopEpisode:
    """The arm goes on moving while a chunk is on its way, as it would beside a real model."""

    def __init__(self, cell: "Cell", cameras: "Cameras | None", layout_seed: int, latency_s: float):
        self._cell, self._cameras, self._latency_s = cell, cameras, latency_s
        self.instruction, self.environment_seed = cell.twin.world.layout.instruction, layout_seed
        cell.connect()
        cell.enable()
        self._steps, self._started_s = 0, cell.clock.steady_s()
        self._readings = cell.readings()

    @property
    def fault(self) -> str | None:
        return self._cell.controller.fault

    def images(self) -> dict[str, np.ndarray]:
        if self._cameras is None:
            return {}
        self._cameras.expose()
        return self._cameras.render()

    def channels(self) -> dict[str, float]:
        self._readings |= self._cell.readings()  # a driver that has failed leaves its last readings
        return self._readings

    def schedule(self, chunk: np.ndarray, policy: Mapping[str, str]) -> np.ndarray:
        self._cell.targets_are_commands = policy["action_source"] == "commanded"
        self._cell.send_chunk(chunk, self._latency_s)
        profile = self._cell.profile
        count = max(math.ceil(max(self._latency_s, profile.playback.replan_s) * profile.rate_hz - 1e-9), 1)
        return chunk[np.arange(count).clip(max=len(chunk) - 1)]

    def step(self, action: np.ndarray, render: bool) -> bool:
        """The controller has the whole chunk, so a step is only the time that passes."""
        self._steps += 1
        cell = self._cell
        cell.run(self._started_s + self._steps / cell.profile.rate_hz - cell.clock.steady_s())
        return cell.twin.world.is_solved(cell.twin.world.layout.colour)
