"""Checks a whole chunk before any of it moves the arm, and turns it into commands."""

import numpy as np

from anchor_align_ros.control.limiter import PADDING
from anchor_align_ros.control.spaces import JointSpace, Space
from anchor_align_ros.errors import ArmFault
from anchor_align_ros.robot import poses
from anchor_align_ros.robot.action_space import ActionSpace, ArmState

MAX_CHUNK_STEPS = 256  # so that checking one never starves the control loop
_MAX_TARGET = 1e3
_INSIDE = 2 * PADDING


class Admission:
    def __init__(self, arms: ActionSpace, space: Space):
        self._arms, self._space, self._limits = arms, space, arms.profile.limits
        self._joint_space = JointSpace(arms) if arms.kinematics else None

    def commands(self, targets: np.ndarray, observed: ArmState) -> tuple[np.ndarray, np.ndarray]:
        """The commands and the grippers for each step. Targets just outside the limits are moved inside."""
        self._check_numbers(targets)
        path = self._arms.path_of(targets)
        self._check_margins(self._space.workspace.margins(path.tool_poses[..., None, :3]))
        self._check_tool_steps(path, observed)
        path = self._moved_inside(path, observed)
        if self._joint_space is not None and path.joints is not None:
            self._check_joint_steps(path, observed)
            self._check_margins(self._joint_space.workspace_margins(path.joints))
        return self._space.command_of(path), path.grippers.clip(0, 1)

    def _check_numbers(self, targets: np.ndarray) -> None:
        channels = len(self._arms.profile.action.channels)
        if targets.ndim != 2 or targets.shape[1] != channels or not 0 < len(targets) <= MAX_CHUNK_STEPS:
            raise ArmFault(
                f"A chunk has shape {targets.shape}. It needs 1 to {MAX_CHUNK_STEPS} steps of {channels} channels."
            )
        if not (np.abs(targets) < _MAX_TARGET).all():
            raise ArmFault("A chunk holds NaN, infinite or huge targets. Check the policy and its units.")
        grippers = targets.reshape(len(targets), len(self._arms.profile.robot.arms), -1)[..., -1]
        if np.abs(grippers - 0.5).max() > 1.5:
            raise ArmFault("A chunk's gripper is far outside 0 (closed) to 1 (open). Check the policy's units.")

    def _check_margins(self, margins_m: np.ndarray) -> None:
        worst_m = margins_m.min(axis=0)
        if -worst_m.min() > self._limits.max_overshoot_m:
            raise ArmFault(
                f"A chunk was refused: {self._space.workspace.breaches[worst_m.argmin()]}, by {-worst_m.min():.3f} m. "
                "Check the scene, the checkpoint and the workspace."
            )

    def _check_tool_steps(self, path: ArmState, observed: ArmState) -> None:
        tools = np.concatenate([observed.tool_poses[None], path.tool_poses])
        steps = poses.motion_between(tools[:-1], tools[1:]).reshape(-1, 2, 3)
        step_m, step_rad = np.linalg.norm(steps, axis=-1).max(axis=0)
        if step_m > self._limits.max_step_m or step_rad > self._limits.max_step_rad:
            raise ArmFault(
                f"A chunk jumps by {step_m:.3f} m and {step_rad:.2f} rad in one step, past limits.max_step_m or "
                "max_step_rad. Home the arm, and check that the checkpoint was trained in this cell."
            )

    def _moved_inside(self, path: ArmState, observed: ArmState) -> ArmState:
        """With a model it also finds the joints, seeded by the observed ones, even for a driver that takes poses."""
        workspace, kinematics = self._space.workspace, self._arms.kinematics
        goals = path.tool_poses.copy()
        goals[..., :3] = goals[..., :3].clip(workspace.low_m + _INSIDE, workspace.high_m - _INSIDE)
        if kinematics is None or observed.joints is None:
            return ArmState(None, goals, path.grippers)
        joints = kinematics.solve(goals, observed.joints if path.joints is None else path.joints)
        reached = self._arms.at_joints(
            joints.clip(kinematics.lower_rad + _INSIDE, kinematics.upper_rad - _INSIDE), path.grippers
        )
        misses = poses.motion_between(reached.tool_poses, goals).reshape(-1, 2, 3)
        miss_m, miss_rad = np.linalg.norm(misses, axis=-1).max(axis=0)
        if miss_m > self._limits.max_overshoot_m or miss_rad > self._limits.max_lead_rad:
            raise ArmFault(
                f"A chunk is out of reach within the joint limits, by {miss_m:.3f} m and {miss_rad:.2f} rad. "
                "Move the task closer to the arm."
            )
        return reached

    def _check_joint_steps(self, path: ArmState, observed: ArmState) -> None:
        assert path.joints is not None
        assert observed.joints is not None
        step_rad = np.abs(np.diff(path.joints, axis=0, prepend=observed.joints[None])).max()
        if step_rad > self._limits.max_step_rad:
            raise ArmFault(
                f"A chunk needs a joint to jump by {step_rad:.2f} rad in one step, past limits.max_step_rad. "
                "The arm may be near a singularity. Home it."
            )
