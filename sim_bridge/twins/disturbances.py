"""Mishaps for a demonstration, so that it also shows how to come back from them."""

import numpy as np

from sim_bridge.twins.task import BLOCK_SIDE_M
from sim_bridge.twins.world import World

# Both are under a half, so the median action, which an L1 loss learns, stays the expert's.
_STRAYING_SHARE, _NUDGING_SHARE = 0.15, 0.3
_MOST_NUDGES, _NUDGE_REACH_M = 5, 0.14
_NUDGE_S, _NUDGE_RAD_PER_M = 0.17, 18
_MOST_YAW_RAD = 0.7  # short of the eighth of a turn at which a block's other side is nearer


class Disturbances:
    """Ask once for each plan."""

    def __init__(self, world: World, noise_m_s: float, random: np.random.Generator):
        self._world, self._noise_m_s, self._random = world, noise_m_s, random
        self._nudges_left = random.integers(2, _MOST_NUDGES + 1) if noise_m_s else 0

    def stray_m_s(self) -> np.ndarray:
        return self._random.normal(0, self._noise_m_s, 3) * (self._random.random() < _STRAYING_SHARE)

    def nudge_block(self) -> None:
        """Moves the block under a hand that is coming for it. Only the cameras then say where to go."""
        world, colour = self._world, self._world.layout.colour
        if min(arm.opening for arm in world.arms) < BLOCK_SIDE_M / world.build.stroke_m + 0.1:
            self._nudges_left = 0
        distance_m = min(np.linalg.norm(arm.tool_position_m - world.data.body(colour).xpos) for arm in world.arms)
        if self._nudges_left and distance_m < _NUDGE_REACH_M and self._random.random() < _NUDGING_SHARE:
            self._nudges_left -= 1
            offset = self._random.normal(0, self._noise_m_s * _NUDGE_S, 3) * [1, 1, _NUDGE_RAD_PER_M]
            yaw_rad = world.layout.places[colour][2]
            offset[2] = np.clip(yaw_rad + offset[2], -_MOST_YAW_RAD, _MOST_YAW_RAD) - yaw_rad
            world.nudge(colour, offset)
