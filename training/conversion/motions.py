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
from training.conversion.faults import jumps, stray_commands
from training.conversion.labels import STILL_M, STILL_RAD, STILL_STROKE, gripper_intent

_JOINT_SLACK_RAD, _GRIPPER_SLACK = 0.2, 0.25
_LARGEST_JOINT_RAD = 4 * np.pi
_STEP_RAD, _LEAD_RAD = 0.6, 1.0  # for a profile without motion limits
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
            f"when closed and {gripper.open:g} when open. Correct its publisher, or the profile."
        )


def as_gripper_actions(profile: Profile, openings: np.ndarray, is_command: bool) -> np.ndarray:
    """One gripper's, as playback will read them."""
    is_binary = not isinstance(profile, RobotProfile) or profile.playback.gripper == "binary"
    return gripper_intent(openings, is_command) if is_binary else openings.clip(0, 1)


def check_radians(joints: np.ndarray, advice: str) -> None:
    if (largest := np.abs(joints).max(initial=0)) > _LARGEST_JOINT_RAD:
        raise InputError(f"A joint reads {largest:.4g} rad. {advice}")


def _gripper_actions(profile: Profile, openings: np.ndarray, commands: Columns) -> np.ndarray:
    wanted = openings.copy()
    for column, index in enumerate(profile.gripper_indices):
        if is_command := (name := COMMAND_PREFIX + profile.action.channels[index]) in commands:
            wanted[:, column] = np.where(np.isnan(commands[name]), wanted[:, column], commands[name])
            check_opening(GripperJoint(joint=name), wanted[:, column])
        wanted[:, column] = as_gripper_actions(profile, wanted[:, column], is_command)
    return wanted


def _gripper_faults(profile: Profile, openings: np.ndarray, commands: Columns) -> dict[int, str]:
    """An object may keep a gripper from its command by any share of its stroke, so only moving away counts."""
    faults: dict[int, str] = {}
    for column, index in enumerate(profile.gripper_indices):
        if (wanted := commands.get(COMMAND_PREFIX + profile.action.channels[index])) is not None:
            faults |= stray_commands(wanted[:, None], np.abs(wanted - openings[:, column]) / 2, "gripper")
    return faults


def _activity(path: ArmState) -> np.ndarray:
    # A quaternion changes by half the angle.
    parts = [poses.with_continuous_signs(path.tool_poses) / np.repeat([STILL_M, STILL_RAD / 2], [3, 4])]
    parts += [path.grippers[..., None] / STILL_STROKE, *([] if path.joints is None else [path.joints / STILL_RAD])]
    return np.concatenate(parts, axis=-1).reshape(len(path.grippers), -1)


def _distances(start: ArmState, end: ArmState, unit_m: float, unit_rad: float) -> np.ndarray:
    """(steps, arms), by position or by rotation, whichever is more units."""
    motions = poses.motion_between(start.tool_poses, end.tool_poses) / np.repeat([unit_m, unit_rad], 3)
    return np.maximum(np.linalg.norm(motions[..., :3], axis=-1), np.linalg.norm(motions[..., 3:], axis=-1))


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
        self.faults = _gripper_faults(profile, self.openings, commands) | self._faults(measured)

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

    def _faults(self, measured: ArmState) -> dict[int, str]:
        limits = self._profile.limits
        faults: dict[int, str] = {}
        for path, subject in ((self._path, "The command"), (measured, "The arm")):
            faults |= jumps(
                _distances(path[:-1], path[1:], limits.max_step_m, limits.max_step_rad).max(axis=1), subject
            )
        most = limits.max_lead_m + limits.max_step_m, limits.max_lead_rad + limits.max_step_rad
        for arm, leads in enumerate(_distances(measured, self._path, *most).T):
            faults |= stray_commands(self._path.tool_poses[:, arm], leads)
        return faults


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
        joints, commanded = (np.delete(path, grippers, axis=1) for path in (measured, self._path))
        check_radians(joints, "Record joints in radians, or scale them under recording.fields.")
        self.faults = jumps(np.abs(np.diff(joints, axis=0)).max(axis=1, initial=0) / _STEP_RAD, "A joint")
        self.faults |= _gripper_faults(profile, self.openings, commands)
        self.faults |= stray_commands(commanded, np.abs(commanded - joints).max(axis=1, initial=0) / _LEAD_RAD)

    def actions(self, steps: np.ndarray) -> np.ndarray:
        return self._path[steps[1:]]


def motion_of(profile: Profile, readings: Columns, commands: Columns) -> Motion:
    return (
        RobotMotion(profile, readings, commands)
        if isinstance(profile, RobotProfile)
        else NamedMotion(profile, readings, commands)
    )


def check_suits_bags(profile: Profile, no_grasp: bool) -> None:
    if isinstance(profile, RobotProfile):
        return
    if profile.action.space != "joints" or not set(profile.action.channels) <= set(profile.state.channels):
        raise InputError(
            f"The profile {profile.name!r} cannot make actions from a bag. It needs a robot section, or actions that "
            "are joints among its state's channels. `anchor-align inspect BAG` drafts one."
        )
    if not (profile.gripper_indices or no_grasp):
        raise InputError(
            f"The profile {profile.name!r} has no gripper, so a policy would never grasp. Name its joint under "
            "recording.grippers and among the channels. If the task has no grasp, add --no-grasp."
        )
    for gripper in profile.recording.grippers:
        if gripper.joint not in profile.action.channels:
            raise unknown("action channel under recording.grippers", gripper.joint, profile.action.channels)
