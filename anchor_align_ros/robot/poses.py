"""Rigid poses as arrays of shape (..., 7): a position in metres, then a quaternion x, y, z, w.

A motion is (..., 6): a translation, and a rotation applied on the left. Both are in the base frame.
"""

from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

Convention = Literal["rotation_vector", "euler_xyz"]  # euler_xyz is roll, pitch and yaw about fixed axes


def rotations(poses: np.ndarray) -> Rotation:
    return Rotation.from_quat(np.array(poses[..., 3:]).reshape(-1, 4))


def _join(positions: np.ndarray, rotation: Rotation) -> np.ndarray:
    return np.concatenate([positions, rotation.as_quat().reshape(*positions.shape[:-1], 4)], axis=-1)


def from_numbers(numbers: ArrayLike, convention: Convention = "rotation_vector") -> np.ndarray:
    values = np.asarray(numbers, dtype=np.float64)
    angles = np.array(values[..., 3:]).reshape(-1, 3)
    rotation = Rotation.from_euler("xyz", angles) if convention == "euler_xyz" else Rotation.from_rotvec(angles)
    return _join(values[..., :3], rotation)


def to_numbers(poses: np.ndarray, convention: Convention = "rotation_vector") -> np.ndarray:
    rotation = rotations(poses)
    angles = rotation.as_euler("xyz") if convention == "euler_xyz" else rotation.as_rotvec()
    return np.concatenate([poses[..., :3], angles.reshape(*poses.shape[:-1], 3)], axis=-1)


def from_matrices(matrices: np.ndarray) -> np.ndarray:
    return _join(matrices[..., :3, 3], Rotation.from_matrix(np.array(matrices[..., :3, :3]).reshape(-1, 3, 3)))


def to_matrices(poses: np.ndarray) -> np.ndarray:
    matrices = np.zeros((*poses.shape[:-1], 4, 4))
    matrices[..., :3, :3] = rotations(poses).as_matrix().reshape(*poses.shape[:-1], 3, 3)
    matrices[..., :3, 3], matrices[..., 3, 3] = poses[..., :3], 1
    return matrices


def motion_between(start: np.ndarray, end: np.ndarray, convention: Convention = "rotation_vector") -> np.ndarray:
    """The shortest motion, whatever the quaternions' signs and wherever their angles wrap."""
    start, end = np.broadcast_arrays(start, end)
    return to_numbers(_join(end[..., :3] - start[..., :3], rotations(end) * rotations(start).inv()), convention)


def moved(poses: np.ndarray, motions: np.ndarray, convention: Convention = "rotation_vector") -> np.ndarray:
    poses, steps = np.broadcast_arrays(poses, from_numbers(motions, convention))
    return _join(poses[..., :3] + steps[..., :3], rotations(steps) * rotations(poses))


def accumulated(start: np.ndarray, motions: np.ndarray, convention: Convention = "rotation_vector") -> np.ndarray:
    """The pose after each motion along the first axis."""
    path = to_matrices(np.concatenate([start[None], from_numbers(motions, convention)]))
    path[..., :3, 3] = path[..., :3, 3].cumsum(axis=0)
    for before, turn in pairwise(path[..., :3, :3]):
        turn[:] = turn @ before
    return from_matrices(path[1:])


def with_continuous_signs(path: np.ndarray) -> np.ndarray:
    """Flips quaternions along the first axis, so that a mix of two neighbours takes the short way."""
    flips = np.where((path[1:, ..., 3:] * path[:-1, ..., 3:]).sum(axis=-1, keepdims=True) < 0, -1, 1)
    aligned = path.copy()
    aligned[1:, ..., 3:] *= flips.cumprod(axis=0)
    return aligned
