"""LIBERO as its own examples use it: the baseline for benchmarks and tests."""

from __future__ import annotations

import random
from typing import Any

import numpy as np

from sim_bridge.simulators.libero import IMAGE_PX, Libero, Scene


class PlainScene(Scene):
    """It builds the model anew for each episode, and renders every step."""

    def __init__(self, environments: Any, task_file: str):
        self.file = task_file
        self.wrapper = environments.OffScreenRenderEnv(
            bddl_file_name=task_file, camera_heights=IMAGE_PX, camera_widths=IMAGE_PX
        )
        self._samplers_when_new = len(self.wrapper.env.object_property_initializers)

    def reset(self, seed: int, initial_state: np.ndarray) -> None:
        del self.wrapper.env.object_property_initializers[self._samplers_when_new :]  # each reset adds to them
        random.seed(seed)
        self.wrapper.seed(seed)
        self.wrapper.reset()
        self.wrapper.set_init_state(initial_state)

    def step(self, action: np.ndarray, render: bool) -> tuple[dict[str, np.ndarray], bool]:
        observed, _, solved, _ = self.wrapper.step(action)
        return observed, bool(solved)


class PlainLibero(Libero):
    scene_kind = PlainScene
