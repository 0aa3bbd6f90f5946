"""CALVIN's scene D, from its repository. It needs no dataset."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from sim_bridge.simulators.calvin_chains import START_ROBOT, standard_chains, start_scene
from sim_bridge.simulators.episode import Episode, Simulator, installed_by

INSTALL = "Install CALVIN as docs/benchmarks.md says, and name its Python with --simulator-python."
CAMERAS = {"primary": "static", "wrist": "gripper"}
SCENE_CHANNELS = ("drawer_m",)
_VALIDATION_SCENE = ["cameras=static_and_gripper", "use_vr=false", "env.use_scene_info=true", "env.use_egl=false"]


class Calvin(Simulator):
    def __init__(self, channels: Sequence[str], blends_chunks: bool):
        self._channels, self._episode_kind = (*channels, *SCENE_CHANNELS), BlendedChain if blends_chunks else Chain
        with installed_by(INSTALL):
            agent, table = import_module("calvin_agent"), import_module("calvin_env.envs.play_table_env")
            self._hydra, omegaconf = import_module("hydra"), import_module("omegaconf")
        vars(table)["get_git_commit_hash"] = str  # it is only logged, and fails outside a git clone
        self._root = Path(str(table.__file__)).parents[2]
        with self._hydra.initialize_config_dir(config_dir=str(self._root / "conf")):
            self._config = self._hydra.compose("config_data_collection", _VALIDATION_SCENE)
        self._oracle = self._hydra.utils.instantiate(self._config.tasks)
        annotations = Path(agent.__path__[0]).parent / "conf/annotations/new_playtable_validation.yaml"
        self._instructions = {task: texts[0] for task, texts in omegaconf.OmegaConf.load(annotations).items()}
        self._chains = standard_chains()

    def versions(self) -> dict[str, str]:
        """Its version number never changes, though a fix to the button changed its scores."""
        sources = b"".join(path.read_bytes() for path in sorted(self._root.glob("calvin_env/**/*.py")))
        return {"pybullet": version("pybullet"), "calvin_env_sha256": hashlib.sha256(sources).hexdigest()[:16]}

    @contextmanager
    def start(self, task: int, episode: int, environment_seed: int) -> Iterator[Chain]:
        """A new world for each chain, because a reset keeps contacts and the last gripper command."""
        condition, tasks = self._chains[task]
        world = self._hydra.utils.instantiate(self._config.env)
        try:
            world.reset(robot_obs=np.array(START_ROBOT), scene_obs=start_scene(condition))
            yield self._episode_kind(
                world, self._oracle, [(each, self._instructions[each]) for each in tasks], self._channels
            )
        finally:
            world.close()
            world.ownsPhysicsClient = False  # or its destructor would close the next world, which gets the same number
            world.p._client = -1


class Chain(Episode):
    def __init__(self, world: Any, oracle: Any, tasks: Sequence[tuple[str, str]], channel_names: Sequence[str]):
        self._world, self._oracle, self._left, self._channel_names = world, oracle, list(tasks), channel_names
        self._cameras, world.cameras = {camera.name: camera for camera in world.cameras}, []  # or each step renders
        self.next_instruction()

    def next_instruction(self) -> bool:
        if not self._left:
            return False
        (self._task, self.instruction), self._start = self._left.pop(0), self._world.get_info()
        return True

    def images(self) -> dict[str, np.ndarray]:
        return {name: np.array(self._cameras[camera].render()[0], np.uint8) for name, camera in CAMERAS.items()}

    def channels(self) -> dict[str, float]:
        observed = self._world.get_state_obs()
        values = [*observed["robot_obs"][:7], observed["robot_obs"][-1], observed["scene_obs"][1]]
        return dict(zip(self._channel_names, map(float, values)))

    def step(self, action: np.ndarray, render: bool) -> bool:
        *_, now = self._world.step(np.append(action[:6], 1 if action[6] > 0.5 else -1))
        return bool(self._oracle.get_task_info_for_set(self._start, now, {self._task}))


class BlendedChain(Chain):
    """The rollout of the paper's serial script: three chunks, a step apart, are averaged over ten steps."""

    def next_instruction(self) -> bool:
        self._chunks: list[np.ndarray] = []
        return super().next_instruction()

    def schedule(self, chunk: np.ndarray, policy: Mapping[str, str]) -> np.ndarray:
        if len(chunk) != 8:
            raise ValueError(f"--protocol paper takes chunks of 8 steps, and this policy gives {len(chunk)}.")
        self._chunks.append(chunk)
        if len(self._chunks) < 3:
            step = len(self._chunks) - 1
            return np.mean([each[step - age] for age, each in enumerate(self._chunks)], axis=0, keepdims=True)
        (first, second, third), self._chunks = self._chunks, []
        # As they wrote it, step 2 is played twice and step 7 never.
        shared = [(first[step] + second[step - 1] + third[step - 2]) / 3 for step in (2, 2, 3, 4, 5, 6)]
        return np.array([*shared, (second[7] + third[6]) / 2, third[7]])
