"""A scripted expert for LIBERO, which tests the bridge with a policy that is known to work."""

from collections.abc import Mapping

import numpy as np

from anchor_align_ros.errors import InputError
from anchor_align_ros.robot.profile import Profile
from sim_bridge.simulators.libero import SCENE_CHANNELS

CHUNK_STEPS = 8
_METRES_PER_UNIT_STEP = 0.0125  # how far the controller really moves for an action of 1
_CLOSED, _OPEN = 0.0, 1.0
_OPEN_GAP_M, _EMPTY_GAP_M = 0.072, 0.01
_GRASP_ABOVE_CENTRE_M = 0.015
_CARRY_ABOVE_GOAL_M = 0.24
_RELEASE_ABOVE_GOAL_M = 0.16


class LiberoExpert:
    """Picks the task's object from above and drops it on the goal, from their true positions.

    It has no memory: each chunk follows from one observation. It is made for libero_object's task 0.
    """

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
        hand, finger_gap_m = state[:3], state[6] - state[7]
        target, gripper = _next_waypoint(hand, finger_gap_m, item=state[8:11], goal=state[11:14])
        motion = (target - hand) / (CHUNK_STEPS * _METRES_PER_UNIT_STEP)
        motion /= max(1.0, np.abs(motion).max())
        return np.tile([*motion, 0, 0, 0, gripper], (CHUNK_STEPS, 1))


def _next_waypoint(
    hand: np.ndarray, finger_gap_m: float, item: np.ndarray, goal: np.ndarray
) -> tuple[np.ndarray, float]:
    grasp = _above(item, _GRASP_ABOVE_CENTRE_M)
    if _EMPTY_GAP_M < finger_gap_m < _OPEN_GAP_M and np.linalg.norm(grasp - hand) < 0.04:
        return _carry(hand, goal)
    if _horizontal_distance_m(item, goal) < 0.05:
        return hand, _OPEN
    if _horizontal_distance_m(hand, item) > 0.015:
        return _above(grasp, 0.1), _OPEN
    return grasp, _CLOSED if hand[2] - grasp[2] < 0.012 else _OPEN


def _carry(hand: np.ndarray, goal: np.ndarray) -> tuple[np.ndarray, float]:
    if _horizontal_distance_m(hand, goal) < 0.02:
        release = _above(goal, _RELEASE_ABOVE_GOAL_M)
        return release, _OPEN if hand[2] - release[2] < 0.02 else _CLOSED
    over_goal = _above(goal, _CARRY_ABOVE_GOAL_M)
    is_lifted = hand[2] > over_goal[2] - 0.04
    return (over_goal if is_lifted else np.append(hand[:2], over_goal[2])), _CLOSED


def _above(point: np.ndarray, height_m: float) -> np.ndarray:
    return point + np.array([0, 0, height_m])


def _horizontal_distance_m(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.linalg.norm(first[:2] - second[:2]))
