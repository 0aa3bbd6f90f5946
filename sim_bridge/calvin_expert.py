"""A scripted expert that opens CALVIN's drawer, which tests the bridge with a policy that is known to work."""

from collections.abc import Mapping

import numpy as np

from anchor_align_ros.robot.profile import Profile
from sim_bridge.simulators.calvin import SCENE_CHANNELS

CHUNK_STEPS = 8
_METRES_PER_UNIT_STEP = 0.02
_SHUT_HANDLE_M = np.array([0.18, -0.205, 0.355])


class CalvinExpert:
    """Whatever it is told, it hooks the handle from above with a closed hand, and pulls."""

    extra_channels: tuple[str, ...] = SCENE_CHANNELS

    def __init__(self, _profile: Profile) -> None:
        self.details: dict[str, str] = {}

    def check_instruction(self, instruction: str) -> None:
        pass

    def predict(self, images: Mapping[str, np.ndarray], state: np.ndarray, instruction: str) -> np.ndarray:
        hand_m, handle_m = state[:3], _SHUT_HANDLE_M - [0, state[8], 0]
        if hand_m[2] < handle_m[2] + 0.02:
            way_m = np.array([0, -0.05, 0])
        elif np.linalg.norm(hand_m[:2] - handle_m[:2]) > 0.01:
            way_m = np.append(handle_m[:2] - hand_m[:2], 0)
        else:
            way_m = handle_m - hand_m
        motion = way_m / (CHUNK_STEPS * _METRES_PER_UNIT_STEP)
        # CALVIN adds each step to its last target, and the arm lags, so it goes half of the way.
        return np.tile([*(motion / 2).clip(-0.3, 0.3), 0, 0, 0, 0], (CHUNK_STEPS, 1))
