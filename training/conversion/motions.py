"""From the readings and commands at a demonstration's steps to its states and actions."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from anchor_align_ros.errors import InputError, unknown
from anchor_align_ros.names import COMMAND_PREFIX
from anchor_align_ros.recording.channels import command_channels
from anchor_align_ros.robot import poses
from anchor_align_ros.robot.action_space import ActionSpace, ArmState
from anchor_align_ros.robot.arms import GripperJoint
from anchor_align_ros.robot.profile import Profile, RobotProfile
from training.conversion.labels import STILL_M, STILL_RAD, STILL_STROKE, gripper_intent

_JOINT_SLACK_RAD, _GRIPPER_SLACK = 0.2, 0.25
Columns = Mapping[str, np.ndarray]  # each channel's value at each step; a command is NaN before its first message


class Motion(Protocol):
    states: np.ndarray
    openings: np.ndarray  # (steps, grippers), as measured
    activity: np.ndarray  # all that may move, in units of what counts as still
    faults: dict[int, str]  # why the way from a step to the next cannot be trusted

    def actions(self, steps: np.ndarray) -> np.ndarray:
        """Those that lead from each of these steps to the next of them."""


def check_opening(gripper: GripperJoint, readings: np.ndarray) -> None:
    if np.abs(gripper.opening(readings) - 0.5).max() > 0.5 + _GRIPPER_SLACK:
        raise InputError(
            f"{gripper.joint} runs from {readings.min():.4g} to {readings.max():.4g}, and should be {gripper.closed:g} "
            f"when closed and {gripper.open:g} when open. Give the profile its real ends."
        )


def _gripper_actions(profile: Profile, openings: np.ndarray, commands: Columns) -> np.ndarray:
    is_binary = not isinstance(profile, RobotProfile) or profile.playback.gripper == "binary"
    wanted = openings.copy()
    for column, index in enumerate(profile.gripper_indices):
        if (name := COMMAND_PREFIX + profile.action.channels[index]) in commands:
            wanted[:, column] = np.where(np.isnan(commands[name]), wanted[:, column], commands[name])
            check_opening(GripperJoint(joint=name), wanted[:, column])
        if is_binary:
            wanted[:, column] = gripper_intent(wanted[:, column])
    return wanted.clip(0, 1)


def _activity(path: ArmState) -> np.ndarray:
    # A quaternion changes by half the angle.
    parts = [poses.with_continuous_signs(path.tool_poses) / np.repeat([STILL_M, STILL_RAD / 2], [3, 4])]
    parts += [path.grippers[..., None] / STILL_STROKE, *([] if path.joints is None else [path.joints / STILL_RAD])]
    return np.concatenate(parts, axis=-1).reshape(len(path.grippers), -1)


def _distances(start: ArmState, end: ArmState) -> tuple[np.ndarray, np.ndarray]:
    """For each step, the largest among the arms, in metres and in radians."""
    motions = poses.motion_between(start.tool_poses, end.tool_poses)
    return np.linalg.norm(motions[..., :3], axis=-1).max(axis=-1), np.linalg.norm(motions[..., 3:], axis=-1).max(
        axis=-1
    )


class RobotMotion:
    """By the code that the live nodes use, so that they undo exactly what is done here."""

    def __init__(self, profile: RobotProfile, readings: Columns, commands: Columns):
        self._profile, self._arms = profile, ActionSpace(profile)
        measured = self._arms.measure(np.column_stack([readings[name] for name in profile.sensor_channels]))
        self._check_joints(measured)
        self.states, self.openings = self._arms.state_vector(measured), measured.grippers
        path = self._commanded(measured, commands)
        self._path = ArmState(path.joints, path.tool_poses, _gripper_actions(profile, measured.grippers, commands))
        self.activity = np.hstack([_activity(measured), _activity(self._path)])
        self.faults = self._jumps(measured, "The arm") | self._jumps(path, "The command" if commands else "The arm")
        self.faults |= self._strays(measured)

    def actions(self, steps: np.ndarray) -> np.ndarray:
        return self._arms.actions(self._path[steps[1:]], self._path[steps[0]])

    def _check_joints(self, measured: ArmState) -> None:
        if (kinematics := self._arms.kinematics) is not None and measured.joints is not None:
            excess_rad = np.maximum(kinematics.lower_rad - measured.joints, measured.joints - kinematics.upper_rad)
            if excess_rad.max() > _JOINT_SLACK_RAD:
                step, arm, joint = np.unravel_index(excess_rad.argmax(), excess_rad.shape)
                raise InputError(
                    f"{self._profile.robot.arms[arm].joints[joint]} reads {measured.joints[step, arm, joint]:.4g}, "
                    "which this arm cannot reach. Check that it is in radians, and that the profile is this arm's."
                )

    def _commanded(self, measured: ArmState, commands: Columns) -> ArmState:
        if not (names := command_channels(self._profile, commands)):
            return measured
        given = np.column_stack([commands[name] for name in names]).reshape(*measured.grippers.shape, -1)
        is_early = np.isnan(given).any(axis=-1, keepdims=True)  # an arm that has had no command stays where it is
        if names[0].endswith("joint1"):
            return self._arms.at_joints(np.where(is_early, measured.joints, given), measured.grippers)  # type: ignore[arg-type]
        tool_poses = (
            given if given.shape[-1] == measured.tool_poses.shape[-1] else poses.from_numbers(np.nan_to_num(given))
        )
        tool_poses = np.where(is_early, measured.tool_poses, tool_poses)
        if np.abs(np.linalg.norm(tool_poses[..., 3:], axis=-1) - 1).max() > 0.01:
            raise InputError("A commanded pose's quaternion is not of length 1. Convert with --actions measured.")
        return ArmState(None, tool_poses, measured.grippers)

    def _jumps(self, path: ArmState, subject: str) -> dict[int, str]:
        limits, (steps_m, steps_rad) = self._profile.limits, _distances(path[:-1], path[1:])
        return {
            int(
                step
            ): f"{subject} jumps by {steps_m[step]:.2f} m and {steps_rad[step]:.2f} rad, past the limit of a step,"
            for step in np.flatnonzero((steps_m > limits.max_step_m) | (steps_rad > limits.max_step_rad))
        }

    def _strays(self, measured: ArmState) -> dict[int, str]:
        limits, (leads_m, leads_rad) = self._profile.limits, _distances(measured, self._path)
        is_far = (leads_m > limits.max_lead_m + limits.max_step_m) | (
            leads_rad > limits.max_lead_rad + limits.max_step_rad
        )
        cause = "The commands are far from the arm (check their frame and units, or use --actions measured)"
        return dict.fromkeys(np.flatnonzero(is_far[:-1] | is_far[1:]).tolist(), cause)


class NamedMotion:
    """For a profile without a robot section: states as they come, and the joints among them as actions."""

    def __init__(self, profile: Profile, readings: Columns, commands: Columns):
        channels, grippers = profile.action.channels, profile.gripper_indices
        openings = {gripper.joint: gripper.opening(readings[gripper.joint]) for gripper in profile.recording.grippers}
        measured = np.column_stack([openings.get(name, readings[name]) for name in channels])
        self.states = np.column_stack([readings[name] for name in profile.state.channels])
        self.openings, self._path = measured[:, grippers].clip(0, 1), measured.copy()
        for name in command_channels(profile, commands):
            column = channels.index(name.removeprefix(COMMAND_PREFIX))
            self._path[:, column] = np.where(np.isnan(commands[name]), measured[:, column], commands[name])
        self._path[:, grippers] = _gripper_actions(profile, self.openings, commands)
        still = [STILL_STROKE if index in grippers else STILL_RAD for index in range(len(channels))]
        self.activity = np.hstack([measured / still, self._path / still])
        self.faults: dict[int, str] = {}

    def actions(self, steps: np.ndarray) -> np.ndarray:
        return self._path[steps[1:]]


def motion_of(profile: Profile, readings: Columns, commands: Columns) -> Motion:
    return (
        RobotMotion(profile, readings, commands)
        if isinstance(profile, RobotProfile)
        else NamedMotion(profile, readings, commands)
    )


def check_suits_bags(profile: Profile) -> None:
    if isinstance(profile, RobotProfile):
        return
    if profile.action.space != "joints" or not set(profile.action.channels) <= set(profile.state.channels):
        raise InputError(
            f"The profile {profile.name!r} cannot make actions from a bag. It needs a robot section, or actions that "
            "are joints among its state's channels. `anchor-align inspect BAG` drafts one."
        )
    for gripper in profile.recording.grippers:
        if gripper.joint not in profile.action.channels:
            raise unknown("action channel under recording.grippers", gripper.joint, profile.action.channels)
