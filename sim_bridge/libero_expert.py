"""A scripted expert for LIBERO, which tests the bridge with a policy that is known to work."""

from collections.abc import Mapping

import numpy as np

from anchor_align_ros.errors import InputError
from anchor_align_ros.robot.profile import Profile
from sim_bridge.simulators.libero import SCENE_CHANNELS
from sim_bridge.simulators.libero_script import scripted_chunk


class LiberoExpert:
    """It has no memory: each chunk follows from one observation. It is made for libero_object's task 0."""

    extra_channels: tuple[str, ...] = SCENE_CHANNELS

    def __init__(self, _profile: Profile) -> None:
        self.details: dict[str, str] = {}

    def check_instruction(self, instruction: str) -> None:
        if not instruction.strip():
            raise InputError("The instruction is empty. Say what to do, as in 'pick up the mug'.")

    def predict(self, images: Mapping[str, np.ndarray], state: np.ndarray, instruction: str) -> np.ndarray:
        if not np.isfinite(state).all():
            raise InputError(
                "The state is NaN, as it is for a task whose object or goal is fixed furniture. "
                "The scripted expert needs a pick-and-place task, such as libero_object's task 0."
            )
        return scripted_chunk(state)
