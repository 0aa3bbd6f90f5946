"""The word for the way that the tool is about to move, from its real motion."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from anchor_align_ros.robot import poses
from anchor_align_ros.robot.action_space import ActionSpace
from anchor_align_ros.robot.profile import Profile, RobotProfile

DIRECTION_WORDS = ("forward", "backward", "left", "right", "up", "down")  # +x, -x, +y, -y, +z, -z
NO_DIRECTION = -1
_SLOWEST_M_S = 0.018  # the paper's real robot: 0.6 mm a step at 30 Hz
_SLOWEST_CONTROLLER_INPUT = 0.1


def tool_steps(profile: Profile, actions: np.ndarray) -> np.ndarray | None:
    """(steps, arms, 3): each action's translation, in its units. None for joints whose kinematics we lack."""
    by_arm = _by_arm(profile, actions)
    if profile.action.space == "end_effector_delta":
        return by_arm[..., :3]
    if profile.action.space == "end_effector_pose":
        positions_m = by_arm[..., :3]
    elif isinstance(profile, RobotProfile):
        positions_m = ActionSpace(profile).path_of(actions.astype(np.float64)).tool_poses[..., :3]
    else:
        return None
    steps_m = np.diff(positions_m, axis=0)
    return np.concatenate([steps_m[:1], steps_m])  # the first goal has none before it


def yaw_steps(profile: Profile, actions: np.ndarray) -> np.ndarray | None:
    """(steps, arms): each action's turn about the vertical, in its units. None if the profile does not tell it."""
    by_arm, space = _by_arm(profile, actions), profile.action.space
    if space == "joints":
        if not isinstance(profile, RobotProfile):
            return None
        path = ActionSpace(profile).path_of(actions.astype(np.float64)).tool_poses
    elif profile.action.rotation == "none":
        return None
    elif space == "end_effector_delta":
        return by_arm[..., 5]
    else:
        path = poses.from_numbers(by_arm[..., :6], profile.action.rotation)
    return poses.motion_between(path[:-1], path[1:])[..., 5] if len(path) > 1 else None


def _by_arm(profile: Profile, actions: np.ndarray) -> np.ndarray:
    return actions.reshape(len(actions), len(profile.robot.arms) if isinstance(profile, RobotProfile) else 1, -1)


def direction_labels(profile: Profile, actions: np.ndarray, chunk_steps: int) -> np.ndarray | None:
    """For each step that starts a whole chunk, an index into the words. Of two arms, the one that moves more counts."""
    if len(actions) < max(chunk_steps, 1 if profile.action.space == "end_effector_delta" else 2):
        return np.empty(0, int)
    if (steps := tool_steps(profile, actions)) is None:
        return None
    means = sliding_window_view(steps, chunk_steps, axis=0).mean(axis=-1)
    rows = np.arange(len(means))
    means = means[rows, np.linalg.norm(means, axis=-1).argmax(axis=1)]
    axes = np.abs(means).argmax(axis=1)
    slowest = _SLOWEST_M_S / profile.rate_hz if profile.action.units == "si" else _SLOWEST_CONTROLLER_INPUT
    return np.where(np.linalg.norm(means, axis=1) < slowest, NO_DIRECTION, 2 * axes + (means[rows, axes] < 0))


def chunk_direction(profile: Profile, chunk: np.ndarray) -> int:
    labels = direction_labels(profile, chunk, len(chunk))
    return NO_DIRECTION if labels is None or not len(labels) else int(labels[0])
