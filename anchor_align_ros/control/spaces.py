"""The two kinds of command, tool poses and joint angles, behind one set of operations.

A command is (..., arms, size). A step is a small motion of a command, or a velocity.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from anchor_align_ros.control.driver import CommandKind
from anchor_align_ros.control.workspace import Workspace
from anchor_align_ros.robot import poses
from anchor_align_ros.robot.action_space import ActionSpace, ArmState

# The most that a step moves any tool in metres, turns any tool in radians, and turns any joint in radians.
Sizes = Callable[[np.ndarray], np.ndarray]
_FIRST_FREE_JOINT = 2  # the points before it stay by the base


class Space(Protocol):
    kind: CommandKind
    workspace: Workspace
    breaches: list[str]
    lever_m: np.ndarray  # roughly how far the tool moves for a unit of each of a command's numbers

    def command_of(self, state: ArmState) -> np.ndarray: ...

    def state_of(self, command: np.ndarray, grippers: np.ndarray) -> ArmState: ...

    def step_between(self, start: np.ndarray, end: np.ndarray) -> np.ndarray: ...

    def moved(self, command: np.ndarray, step: np.ndarray) -> np.ndarray: ...

    def mixable(self, path: np.ndarray) -> np.ndarray:
        """The same path, written so that a weighted mean of neighbours lies between them."""

    def sizes_at(self, command: np.ndarray) -> Sizes: ...

    def ramp_s(self, velocity: np.ndarray) -> float:
        """The time to gain or lose this velocity at the acceleration limits."""

    def margins(self, command: np.ndarray) -> np.ndarray:
        """One for each of `breaches`, in metres or radians."""


def _tool_sizes(motions: np.ndarray) -> np.ndarray:
    return np.sqrt((motions.reshape(-1, 2, 3) ** 2).sum(axis=-1).max(axis=0))


def _workspace(arms: ActionSpace) -> Workspace:
    return Workspace(arms.profile.limits, [arm.name for arm in arms.profile.robot.arms])


class PoseSpace:
    kind: CommandKind = "pose"

    def __init__(self, arms: ActionSpace):
        limits = arms.profile.limits
        self.workspace = _workspace(arms)
        self.breaches = self.workspace.breaches
        self.lever_m = np.array([1, 1, 1, 0.3, 0.3, 0.3, 0.3])
        self._accelerations = np.array([limits.max_acceleration_m_s2, limits.max_rotation_rad_s2])
        self._flange_in_tool_m = np.linalg.inv(arms.kinematics.flange_from_tool)[:3, 3] if arms.kinematics else None

    def command_of(self, state: ArmState) -> np.ndarray:
        return state.tool_poses

    def state_of(self, command: np.ndarray, grippers: np.ndarray) -> ArmState:
        return ArmState(None, command, grippers)

    def step_between(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return poses.motion_between(start, end)

    def moved(self, command: np.ndarray, step: np.ndarray) -> np.ndarray:
        return poses.moved(command, step)

    def mixable(self, path: np.ndarray) -> np.ndarray:
        return poses.with_continuous_signs(path)

    def sizes_at(self, command: np.ndarray) -> Sizes:
        return lambda step: np.append(_tool_sizes(step), 0)

    def ramp_s(self, velocity: np.ndarray) -> float:
        return (_tool_sizes(velocity) / self._accelerations).max()

    def margins(self, command: np.ndarray) -> np.ndarray:
        points = [tools := command[..., :3]]
        if self._flange_in_tool_m is not None:
            points.insert(0, tools + poses.rotations(command).apply(self._flange_in_tool_m).reshape(tools.shape))
        return self.workspace.margins(np.stack(points, axis=-2))


class JointSpace:
    kind: CommandKind = "joints"

    def __init__(self, arms: ActionSpace):
        assert arms.kinematics is not None
        self._arms, self._kinematics = arms, arms.kinematics
        self.workspace = _workspace(arms)
        names = [name for arm in arms.profile.robot.arms for name in arm.joints]
        self.breaches = self.workspace.breaches + [f"{name} would pass its limit" for name in names]
        self.lever_m = np.full(len(arms.kinematics.lower_rad), 0.3)
        self._acceleration = arms.profile.limits.max_joint_acceleration_rad_s2

    def command_of(self, state: ArmState) -> np.ndarray:
        assert state.joints is not None
        return state.joints

    def state_of(self, command: np.ndarray, grippers: np.ndarray) -> ArmState:
        return self._arms.at_joints(command, grippers)

    def step_between(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return end - start

    def moved(self, command: np.ndarray, step: np.ndarray) -> np.ndarray:
        return command + step

    def mixable(self, path: np.ndarray) -> np.ndarray:
        return path

    def sizes_at(self, command: np.ndarray) -> Sizes:
        jacobians = self._kinematics.jacobians(self._kinematics.frames(command))
        return lambda step: np.append(_tool_sizes(jacobians @ step[..., None]), np.abs(step).max())

    def ramp_s(self, velocity: np.ndarray) -> float:
        return np.abs(velocity).max() / self._acceleration

    def skeletons(self, command: np.ndarray) -> np.ndarray:
        return self._kinematics.frames(command)[..., :3, 3]

    def workspace_margins(self, command: np.ndarray) -> np.ndarray:
        return self.workspace.margins(self.skeletons(command), _FIRST_FREE_JOINT)

    def margins(self, command: np.ndarray) -> np.ndarray:
        room_rad = np.minimum(command - self._kinematics.lower_rad, self._kinematics.upper_rad - command)
        return np.concatenate([self.workspace_margins(command), room_rad.reshape(*command.shape[:-2], -1)], axis=-1)
