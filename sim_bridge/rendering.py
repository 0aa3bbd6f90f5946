"""Imports MuJoCo with a renderer that needs no screen."""

import os
from importlib import import_module
from typing import Any

from anchor_align_ros.errors import AnchorAlignError, needs_extra


def import_mujoco() -> Any:
    """Keep torch out of such a process: its CUDA builds load triton, which crashes if it comes after Mesa."""
    os.environ.setdefault("MUJOCO_GL", "osmesa")
    try:
        with needs_extra("sim"):
            return import_module("mujoco")
    except (AttributeError, ImportError, RuntimeError) as error:  # how PyOpenGL and MuJoCo report a renderer
        raise AnchorAlignError(
            f"MuJoCo does not import with MUJOCO_GL={os.environ['MUJOCO_GL']} ({error}). "
            "Run `make env`, which installs libosmesa6, libgl1 and libglib2.0-0, and leave MUJOCO_GL unset."
        ) from error
