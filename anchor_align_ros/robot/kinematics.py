"""Forward and inverse kinematics of one arm, or of several of one kind. Joints have shape (..., arms, joints)."""

from collections.abc import Sequence

import numpy as np

from anchor_align_ros.robot import poses
from anchor_align_ros.robot.arms import ArmModel, Placement

_IK_ROUNDS = 40
_IK_TOLERANCE = 1e-5
_IK_DAMPING = 1e-4
_IK_MAX_STEP_RAD = 0.3


def placement_matrix(placement: Placement) -> np.ndarray:
    return poses.to_matrices(poses.from_numbers(placement.xyz_m + placement.rpy_rad, "euler_xyz"))


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """np.cross spends 20 microseconds on its axis arguments, which a 100 Hz loop notices."""
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


class Kinematics:
    def __init__(self, model: ArmModel, bases: Sequence[Placement]):
        self.lower_rad, self.upper_rad = np.array([joint.range_rad for joint in model.joints]).T
        self.world_from_bases = np.array([placement_matrix(base) for base in bases])
        self.flange_from_tool = placement_matrix(model.tool)
        axes = np.array([joint.axis for joint in model.joints])
        self._axes = axes / np.linalg.norm(axes, axis=1, keepdims=True)
        # Rodrigues' formula: a joint's transform is origin @ (1 + sin(q) K + (1 - cos(q)) K K).
        generators = np.zeros((len(axes), 4, 4))
        generators[:, :3, :3] = np.cross(np.eye(3), self._axes[:, None])
        self._origins = np.array([placement_matrix(joint) for joint in model.joints])
        self._sine_terms = self._origins @ generators
        self._versine_terms = self._sine_terms @ generators

    def frames(self, joints: np.ndarray) -> np.ndarray:
        """World from each joint's link, then world from the tool: (..., arms, joints + 1, 4, 4)."""
        angles = joints[..., None, None]
        links = self._origins + np.sin(angles) * self._sine_terms + (1 - np.cos(angles)) * self._versine_terms
        frames = np.empty((*joints.shape[:-1], len(self._axes) + 1, 4, 4))
        frame = self.world_from_bases
        for index in range(len(self._axes)):
            frames[..., index, :, :] = frame = frame @ links[..., index, :, :]
        frames[..., -1, :, :] = frame @ self.flange_from_tool
        return frames

    def tool_poses(self, joints: np.ndarray) -> np.ndarray:
        return poses.from_matrices(self.frames(joints)[..., -1, :, :])

    def jacobians(self, frames: np.ndarray) -> np.ndarray:
        """The tool's motion for each joint's: (..., arms, 6, joints)."""
        axes = (frames[..., :-1, :3, :3] @ self._axes[..., None])[..., 0]
        levers = frames[..., -1:, :3, 3] - frames[..., :-1, :3, 3]
        return np.concatenate([_cross(axes, levers), axes], axis=-1).swapaxes(-1, -2)

    def solve(self, tool_poses: np.ndarray, seed: np.ndarray, rounds: int = _IK_ROUNDS) -> np.ndarray:
        """Damped least squares from `seed`, within the joint limits. It gives its best try even out of reach."""
        goals = poses.to_matrices(tool_poses)
        joints = np.broadcast_to(seed, (*goals.shape[:-2], len(self._axes))).copy()
        for _ in range(rounds):
            frames = self.frames(joints)
            tools = frames[..., -1, :, :]
            turn = goals[..., :3, :3] @ tools[..., :3, :3].swapaxes(-1, -2)
            sines = (turn[..., [2, 0, 1], [1, 2, 0]] - turn[..., [1, 2, 0], [2, 0, 1]]) / 2
            error = np.concatenate([goals[..., :3, 3] - tools[..., :3, 3], sines], axis=-1)
            if np.abs(error).max() < _IK_TOLERANCE:
                break
            jacobians = self.jacobians(frames)
            transposed = jacobians.swapaxes(-1, -2)
            step = (transposed @ np.linalg.solve(jacobians @ transposed + _IK_DAMPING * np.eye(6), error[..., None]))[
                ..., 0
            ]
            step /= np.maximum(1, np.abs(step).max(axis=-1, keepdims=True) / _IK_MAX_STEP_RAD)
            joints = np.clip(joints + step, self.lower_rad, self.upper_rad)
        return joints
