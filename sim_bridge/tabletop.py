"""The tabletop benchmarks: a twin under the arm node's controller, in simulated time with simulated latency."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from anchor_align_ros.errors import AnchorAlignError, InputError
from anchor_align_ros.robot.profile import RobotProfile
from anchor_align_ros.robot.profile_files import load_robot_profile
from sim_bridge.benchmark import Benchmark
from sim_bridge.rendering import import_mujoco
from sim_bridge.simulators.episode import Episode, Simulator, Unavailable

if TYPE_CHECKING:
    from sim_bridge.options import EvalOptions
    from sim_bridge.twins.cell import Cell
    from sim_bridge.twins.world import Cameras

PROFILES = {"xarm7_tabletop": ("xarm7", "xarm7"), "yam_tabletop": ("yam_bimanual", "yam")}  # and the arm model
TIME_LIMIT_S = 20


def tabletop(options: "EvalOptions") -> Benchmark:
    default_profile, model = PROFILES[options.benchmark]
    profile = load_robot_profile(profile_name := options.profile or default_profile)
    if profile.robot.model is None or profile.robot.model.name != model:
        raise InputError(f"{options.benchmark} needs a profile for the arm model {model!r}, such as {default_profile}.")
    return Benchmark(
        adapter=f"{__name__}:{Tabletop.__name__}",
        arguments={"profile": profile.model_dump(mode="json"), "latency_s": (options.latency_ms or 0) / 1000},
        profile_name=profile_name,
        task_count=1,
        default_episodes=20,
        episodes_per_task=1000,
        max_steps=round(TIME_LIMIT_S * profile.rate_hz),
        statistics_name=profile.name,
    )


class Tabletop(Simulator):
    def __init__(self, profile: dict[str, Any], latency_s: float):
        self._profile, self._latency_s = RobotProfile.model_validate(profile), latency_s
        try:
            import_mujoco()
        except AnchorAlignError as error:
            raise Unavailable(str(error)) from error

    @contextmanager
    def start(self, task: int, episode: int, environment_seed: int) -> Iterator["TabletopEpisode"]:
        from sim_bridge.twins.cell import Cell
        from sim_bridge.twins.world import Cameras

        cell = Cell(self._profile, environment_seed)
        with closing(Cameras(cell.twin.world)) as cameras:
            yield TabletopEpisode(cell, cameras, self._latency_s)

    def versions(self) -> dict[str, str]:
        return {"mujoco": version("mujoco"), "renderer": os.environ["MUJOCO_GL"]}


class TabletopEpisode(Episode):
    """The arm goes on moving while a chunk is on its way, as it would beside a real model."""

    def __init__(self, cell: "Cell", cameras: "Cameras | None", latency_s: float):
        self._cell, self._cameras, self._latency_s = cell, cameras, latency_s
        self.instruction = cell.twin.world.layout.instruction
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
