"""Between what arms do and the numbers that a policy sees and gives, as the profile defines them."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from anchor_align_ros.errors import InputError
from anchor_align_ros.robot import poses
from anchor_align_ros.robot.kinematics import Kinematics
from anchor_align_ros.robot.profile import Action, RobotProfile, State


@dataclass(frozen=True)
class ArmState:
    """The arms at one moment, or along a path if the arrays have a first axis of steps."""

    joints: np.ndarray | None  # (..., arms, joints) in radians, where they are known
    tool_poses: np.ndarray  # (..., arms, 7)
    grippers: np.ndarray  # (..., arms), from 0 closed to 1 open

    def __getitem__(self, steps: Any) -> "ArmState":
        """Some of a path's steps."""
        joints = None if self.joints is None else self.joints[steps]
        return ArmState(joints, self.tool_poses[steps], self.grippers[steps])


class ActionSpace:
    """A chunk's *targets* are absolute: for each arm, its joints or its position and rotation vector, then its gripper.

    In states and actions, absolute rotations count from the profile's zero rotation. That keeps a downward tool
    away from the seam at pi, where its numbers would jump.
    """

    def __init__(self, profile: RobotProfile):
        self.profile, self._arms = profile, profile.robot.arms
        model = profile.robot.model
        self.kinematics = Kinematics(model, [arm.base for arm in self._arms]) if model else None
        self._zero = poses.from_numbers((0, 0, 0, *profile.zero_rotation_rpy_rad), "euler_xyz")

    def at_joints(self, joints: np.ndarray, grippers: np.ndarray) -> ArmState:
        assert self.kinematics is not None
        return ArmState(joints, self.kinematics.tool_poses(joints), grippers)

    def measure(self, readings: np.ndarray) -> ArmState:
        """From the profile's sensor channels, which are the last axis."""
        if not np.isfinite(readings).all():
            names = np.array(self.profile.sensor_channels)[~np.isfinite(np.atleast_2d(readings)).all(axis=0)]
            raise InputError(f"The reading of {', '.join(names)} is NaN or infinite. Check its sensor.")
        by_arm = self._split(readings)
        openings = [arm.gripper.opening(by_arm[..., index, -1]) for index, arm in enumerate(self._arms)]
        grippers = np.stack(openings, axis=-1).clip(0, 1)
        joints = by_arm[..., : len(self._arms[0].joints)] if self.kinematics else None
        if self._arms[0].pose_topic is None:
            assert joints is not None
            return self.at_joints(joints, grippers)
        tool_poses = by_arm[..., -8:-1]
        if np.abs(np.linalg.norm(tool_poses[..., 3:], axis=-1) - 1).max() > 0.01:
            raise InputError(f"The quaternion on {self._arms[0].pose_topic} is not of length 1. Check its publisher.")
        return ArmState(joints, tool_poses, grippers)

    def gripper_readings(self, grippers: np.ndarray) -> dict[str, float]:
        pairs = zip(self._arms, grippers, strict=True)
        return {arm.gripper.joint: arm.gripper.reading(opening) for arm, opening in pairs}

    def state_vector(self, state: ArmState) -> np.ndarray:
        return self._numbers(state, self.profile.state, self._zero)

    def actions(self, path: ArmState, origin: ArmState) -> np.ndarray:
        """The actions that lead from `origin` along `path`."""
        action = self.profile.action
        if action.space != "end_effector_delta":
            return self._numbers(path, action, self._zero)
        return self._numbers(path, action, np.concatenate([origin.tool_poses[None], path.tool_poses[:-1]]))

    def targets(self, actions: np.ndarray, origin: ArmState) -> np.ndarray:
        """The inverse of `actions`, as a chunk's absolute targets. Deltas accumulate from `origin`."""
        action = self.profile.action
        if not np.isfinite(actions).all():
            raise InputError("The policy gave NaN or infinite actions. Check its checkpoint.")
        if action.space == "joints":
            return actions
        by_arm, convention = self._split(actions), cast(poses.Convention, action.rotation)
        if action.space == "end_effector_pose":
            path = poses.moved(self._zero, by_arm[..., :-1], convention)
        else:
            path = poses.accumulated(origin.tool_poses, by_arm[..., :-1], convention)
        return _joined(poses.to_numbers(path), by_arm[..., -1])

    def path_of(self, targets: np.ndarray) -> ArmState:
        by_arm = self._split(targets)
        if self.profile.action.space == "joints":
            return self.at_joints(by_arm[..., :-1], by_arm[..., -1])
        return ArmState(None, poses.from_numbers(by_arm[..., :-1]), by_arm[..., -1])

    def targets_of(self, path: ArmState) -> np.ndarray:
        values = path.joints if self.profile.action.space == "joints" else poses.to_numbers(path.tool_poses)
        assert values is not None
        return _joined(values, path.grippers)

    def _numbers(self, state: ArmState, section: State | Action, start: np.ndarray) -> np.ndarray:
        if section.space == "joints":
            assert state.joints is not None
            return _joined(state.joints, state.grippers)
        motions = poses.motion_between(start, state.tool_poses, cast(poses.Convention, section.rotation))
        return _joined(motions, state.grippers)

    def _split(self, numbers: np.ndarray) -> np.ndarray:
        return numbers.reshape(*numbers.shape[:-1], len(self._arms), -1)


def _joined(values: np.ndarray, grippers: np.ndarray) -> np.ndarray:
    return np.concatenate([values, grippers[..., None]], axis=-1).reshape(*grippers.shape[:-1], -1)
