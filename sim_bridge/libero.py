"""LIBERO's suites, under the protocol of the paper's published numbers."""

import io
import logging
import math
import os
import random
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, redirect_stdout, suppress
from functools import cache
from importlib import import_module
from importlib.metadata import packages_distributions, version
from typing import Any

import numpy as np

from anchor_align_ros.errors import AnchorAlignError, InputError
from anchor_align_ros.robot.profile_files import load_profile
from sim_bridge.benchmark import environment_seed
from sim_bridge.rendering import importing_simulator

# Tasks, and the step limit after the wait.
SUITES = {
    "libero_spatial": (10, 220),
    "libero_object": (10, 280),
    "libero_goal": (10, 300),
    "libero_10": (10, 520),
    "libero_90": (90, 400),
}
CAMERAS = {"primary": "agentview", "wrist": "robot0_eye_in_hand"}
# The true positions of the first and last object that the task names.
SCENE_CHANNELS = tuple(f"{role}_{axis}" for role in ("object", "goal") for axis in "xyz")
IMAGE_PX = 256
WAIT_STEPS = 10  # objects start in the air
_WAIT_ACTION = np.array([0, 0, 0, 0, 0, 0, 1.0])
_PLACEMENT_ATTEMPTS = 100


def axis_angle(quaternion_xyzw: np.ndarray) -> np.ndarray:
    """Keeps the quaternion's sign, so the angle may exceed pi. The checkpoints' statistics rely on that."""
    w = min(max(float(quaternion_xyzw[3]), -1.0), 1.0)
    sine = math.sqrt(1 - w * w)
    return quaternion_xyzw[:3] * 2.0 * math.acos(w) / sine if sine else np.zeros(3)


def controller_action(action: np.ndarray) -> np.ndarray:
    """Our gripper runs from 0 closed to 1 open. LIBERO's takes -1 to open and +1 to close."""
    return np.append(action[:6], -np.sign(2 * action[6] - 1))


class Libero:
    profile_name = "libero"
    default_episodes = episodes_per_task = 50

    def __init__(self, name: str, profile: str | None = None, latency_ms: float | None = None):
        if profile is not None or latency_ms is not None:
            raise InputError(f"{name} has its own profile, and waits for the policy. Leave out profile and latency.")
        self._name = name
        self.task_count, self.max_steps = SUITES[name]

    @contextmanager
    def start(self, task: int, episode: int, seed: int) -> Iterator["LiberoEpisode"]:
        """A new environment for each episode: LIBERO's resets remember earlier ones."""
        import_libero()
        from libero.libero.benchmark import get_benchmark_dict
        from libero.libero.envs import OffScreenRenderEnv

        with redirect_stdout(io.StringIO()):
            suite = get_benchmark_dict()[self._name]()
        episode_seed = environment_seed(seed, task, episode)
        random.seed(episode_seed)
        np.random.seed(episode_seed)
        task_file = suite.get_task_bddl_file_path(task)
        # The loop holds the step limit, so robosuite's own, of 1,000 steps, is turned off.
        environment = OffScreenRenderEnv(bddl_file_name=task_file, use_camera_obs=False, ignore_done=True)
        with closing(environment):
            initial_state = suite.get_task_init_states(task)[episode]
            yield LiberoEpisode(environment, suite.get_task(task).language, episode_seed, initial_state)

    def versions(self) -> dict[str, str]:
        packages = ["mujoco", "robosuite", *packages_distributions().get("libero", [])]
        return {name: version(name) for name in packages} | {"renderer": os.environ["MUJOCO_GL"]}


class LiberoEpisode:
    fault: str | None = None

    def __init__(self, environment: Any, instruction: str, environment_seed: int, initial_state: np.ndarray):
        self.instruction, self.environment_seed = instruction, environment_seed
        self._environment = environment
        self._channel_names = load_profile(Libero.profile_name).state.channels + SCENE_CHANNELS
        self._rendering = False
        for name, camera in CAMERAS.items():
            self._add_camera(name, camera)
        environment.seed(environment_seed)
        self._reset()
        self._observed = environment.set_init_state(initial_state)
        for step in range(1, WAIT_STEPS + 1):
            self.step(_WAIT_ACTION, render=step == WAIT_STEPS)

    def _add_camera(self, name: str, camera: str) -> None:
        """robosuite samples part-way through a step, so rendering afterwards would give other pixels."""
        from robosuite.utils.observables import Observable, sensor

        @sensor(modality="image")
        def render_if_wanted(_cache: dict) -> np.ndarray:
            if not self._rendering:
                return np.empty((0, 0, 3), np.uint8)
            return self._environment.sim.render(camera_name=camera, width=IMAGE_PX, height=IMAGE_PX)

        simulation = self._environment.env
        simulation.add_observable(Observable(name, render_if_wanted, sampling_rate=simulation.control_freq))

    def _reset(self) -> None:
        """LIBERO's own wrapper swallows every exception, Ctrl-C included, and retries for ever."""
        from robosuite.utils.errors import RandomizationError

        for _ in range(_PLACEMENT_ATTEMPTS):
            with suppress(RandomizationError):
                self._environment.env.reset()
                return
        raise AnchorAlignError(f"LIBERO cannot place the objects for {self.instruction!r}. Try another seed.")

    def images(self) -> dict[str, np.ndarray]:
        # The datasets were stored turned by 180 degrees, which makes them upright and mirrored.
        return {name: np.ascontiguousarray(self._observed[name][::-1, ::-1]) for name in CAMERAS}

    def channels(self) -> dict[str, float]:
        observed, named = self._observed, self._environment.obj_of_interest
        robot = [observed["robot0_eef_pos"], axis_angle(observed["robot0_eef_quat"]), observed["robot0_gripper_qpos"]]
        scene = [observed.get(f"{name}_pos", np.full(3, np.nan)) for name in (named[0], named[-1])]
        return dict(zip(self._channel_names, np.concatenate(robot + scene).tolist(), strict=True))

    def schedule(self, chunk: np.ndarray, policy: Mapping[str, str]) -> np.ndarray:
        return chunk

    def step(self, action: np.ndarray, render: bool) -> bool:
        self._rendering = render
        self._observed, _, solved, _ = self._environment.step(controller_action(action))
        return bool(solved)


@cache
def import_libero() -> None:
    logging.getLogger("robosuite_logs").addFilter(lambda record: "macro" not in record.getMessage())
    with importing_simulator("LIBERO", "libero"):
        import_module("libero.libero.envs")
