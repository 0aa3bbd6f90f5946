"""CALVIN's 1,000 chains, and the scenes that they start from."""

from __future__ import annotations

import fcntl
import json
import math
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np

CHAIN_COUNT = 1000
_TOOL = (0.02586889, -0.2313129, 0.5712808, 3.09045411, -0.02908596, 1.50013585, 0.07999963)
_JOINTS_RAD = (-1.21779124, 1.03987629, 2.11978254, -2.34205014, -0.87015899, 1.64119093, 0.55344928)
START_ROBOT = (*_TOOL, *_JOINTS_RAD, 1.0)
_SHELF_M = {
    "slider_left": (-0.240851662, 0.0924044687, 0.460990009),
    "slider_right": (0.070341633, 0.0924044687, 0.460990009),
}
_TABLE_M = ((0.0500000896, -0.120000177, 0.459990009), (0.229995412, -0.11999514, 0.45999001))


def _seed_of(condition: Mapping[str, Any]) -> int:
    """As pyhash computes fnv1_32: from 0, and over UTF-16. Ordinary FNV moves a block in most scenes."""
    seed = 0
    for byte in f"dict_values({list(condition.values())})".encode("utf-16-le"):
        seed = (seed * 0x01000193 & 0xFFFFFFFF) ^ byte
    return seed


def start_scene(condition: Mapping[str, Any]) -> np.ndarray:
    """CALVIN's `scene_obs`: slider, drawer, button, switch, bulb and LED, then each block's pose."""
    random = np.random.RandomState(_seed_of(condition))
    first, second = (_TABLE_M[index] for index in random.permutation(2))
    on_table = {"red": first, "blue": second if condition["red_block"] == "table" else first, "pink": second}
    bulb = condition["lightbulb"]
    scene = [0.28 * (condition["slider"] == "left"), 0.22 * (condition["drawer"] == "open"), 0, 0.088 * bulb, bulb]
    scene.append(condition["led"])
    for colour, place_m in on_table.items():
        yaw_rad = random.uniform(math.pi / 2 - math.pi / 8, math.pi / 2 + math.pi / 8)
        scene += [*_SHELF_M.get(condition[f"{colour}_block"], place_m), 0, 0, yaw_rad]
    return np.array(scene, float)


def standard_chains() -> list[tuple[dict[str, Any], list[str]]]:
    """Each one's start condition and five tasks. CALVIN's own code takes minutes to draw them, so they are kept."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "anchor_align_ros"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "calvin_chains_v1.json"
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        if not path.exists():
            path.with_suffix(".part").write_text(json.dumps(_draw_chains()))
            path.with_suffix(".part").replace(path)
    return json.loads(path.read_text())


def _draw_chains() -> list[Any]:
    """Its module of utilities would import its whole model, and pyhash, for this one function."""

    @contextmanager
    def temp_seed(seed: int) -> Iterator[None]:
        np.random.seed(seed)
        yield

    with patch.dict(sys.modules, {"calvin_agent.evaluation.utils": SimpleNamespace(temp_seed=temp_seed)}):
        return import_module("calvin_agent.evaluation.multistep_sequences").get_sequences(CHAIN_COUNT)
