"""Picks a LIBERO task's object from above and drops it on the goal, from their true positions."""

from __future__ import annotations

import numpy as np

CHUNK_STEPS = 8
_METRES_PER_UNIT_STEP = 0.0125  # how far the controller really moves for an action of 1
_CLOSED, _OPEN = 0.0, 1.0
_OPEN_GAP_M, _EMPTY_GAP_M = 0.072, 0.01
_GRASP_ABOVE_CENTRE_M = 0.015
_CARRY_ABOVE_GOAL_M = 0.24
_RELEASE_ABOVE_GOAL_M = 0.16


def scripted_chunk(state: np.ndarray) -> np.ndarray:
    """From the robot's state and the scene's channels."""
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
