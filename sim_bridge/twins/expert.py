"""A scripted expert for the tabletop twins. It puts the named block on the plate, from their true positions."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from anchor_align_ros.errors import InputError
from anchor_align_ros.robot import poses
from anchor_align_ros.robot.action_space import ActionSpace, ArmState
from anchor_align_ros.robot.profile import RobotProfile
from sim_bridge.twins.task import (
    BLOCK_COLOURS,
    BLOCK_SIDE_M,
    BUILDS,
    PLATE_HEIGHT_M,
    SCENE_CHANNELS,
    is_on_plate,
    named_colour,
)

CHUNK_S = 0.8
_SPEED_M_S, _TURN_RAD_S = 0.15, 0.7
_STROKES_PER_S = 1.2  # slower than either gripper, so a planned lift never comes before its grasp
_GRASP_HEIGHT_M = BLOCK_SIDE_M / 2 + 0.002
_LIFT_M = 0.09
_OPEN = 0.85
_STRAY_S = 0.3


@dataclass
class _Hand:
    """What the expert imagines while it plans a chunk."""

    position_m: np.ndarray
    yaw_rad: float
    opening: float
    block_m: np.ndarray


class TabletopExpert:
    """It has no memory: it plays its own rule forward from one observation."""

    def __init__(self, profile: RobotProfile):
        assert profile.robot.model is not None
        self.details: dict[str, str] = {}
        self.stray_m_s = np.zeros(3)  # added to the hand's velocity, to take it off course
        self.extra_channels = SCENE_CHANNELS + profile.sensor_channels
        self._arms, self._step_s = ActionSpace(profile), 1 / profile.rate_hz
        self._state_size = len(profile.state.channels)
        self._grasp_opening = BLOCK_SIDE_M / BUILDS[profile.robot.model.name].stroke_m
        self._homes = self._arms.at_joints(np.array([arm.home for arm in profile.robot.arms]), np.ones(1)).tool_poses
        x_axes = poses.to_matrices(self._homes)[:, :3, 0]
        self._home_yaws_rad = np.arctan2(x_axes[:, 1], x_axes[:, 0])

    def check_instruction(self, instruction: str) -> None:
        if named_colour(instruction) is None:
            raise InputError(
                f"The scripted expert puts a block on the plate. Name its colour: {', '.join(BLOCK_COLOURS)}."
            )

    def predict(self, images: Mapping[str, np.ndarray], state: np.ndarray, instruction: str) -> np.ndarray:
        self.check_instruction(instruction)
        scene, readings = np.split(state[self._state_size :], [len(SCENE_CHANNELS)])
        things, now = scene.reshape(-1, 4), self._arms.measure(readings)
        block, plate_m = things[BLOCK_COLOURS.index(named_colour(instruction) or "")], things[-1, :3]
        arm = self._choose_arm(now, block[:3])
        yaw_rad = poses.motion_between(self._homes[arm], now.tool_poses[arm])[5]
        hand = _Hand(now.tool_poses[arm, :3].copy(), yaw_rad, now.grippers[arm], block[:3].copy())
        block_yaw_rad = (block[3] - self._home_yaws_rad[arm] + np.pi / 4) % (np.pi / 2) - np.pi / 4

        count = round(CHUNK_S / self._step_s)
        path, grippers = np.tile(self._idle_poses(now), (count, 1, 1)), np.ones((count, len(self._homes)))
        for step in range(count):
            grippers[step, arm] = self._advance(hand, block_yaw_rad, plate_m)
            path[step, arm] = poses.moved(self._homes[arm], np.array([0, 0, 0, 0, 0, hand.yaw_rad]))
            path[step, arm, :3] = hand.position_m + self.stray_m_s * min((step + 1) * self._step_s, _STRAY_S)
        joints = None
        if self._arms.profile.action.space == "joints":
            assert self._arms.kinematics is not None
            assert now.joints is not None
            joints = self._arms.kinematics.solve(path, now.joints)
        return self._arms.actions(ArmState(joints, path, grippers), now)

    def _idle_poses(self, now: ArmState) -> np.ndarray:
        """Home, or as far towards it as one short step goes."""
        motions = poses.motion_between(now.tool_poses, self._homes)
        return poses.moved(now.tool_poses, motions.clip(-0.02, 0.02))

    def _choose_arm(self, now: ArmState, block_m: np.ndarray) -> int:
        distances_m = np.linalg.norm((now.tool_poses[:, :3] - block_m)[:, :2], axis=1)
        if distances_m.min() > BLOCK_SIDE_M:  # no hand is over it yet
            distances_m = np.linalg.norm(self._homes[:, :3] - block_m, axis=1)
        return int(distances_m.argmin())

    def _advance(self, hand: _Hand, block_yaw_rad: float, plate_m: np.ndarray) -> float:
        """Moves the imagined hand by one step, and gives the gripper's command."""
        has_block = np.linalg.norm(hand.position_m - hand.block_m) < 0.025
        is_holding = has_block and hand.opening < self._grasp_opening + 0.06
        before_m, grasp_height_m = hand.position_m.copy(), plate_m[2] + _GRASP_HEIGHT_M
        place_m = plate_m + np.array([0, 0, PLATE_HEIGHT_M + BLOCK_SIDE_M / 2 + 0.001])
        if is_holding:
            command = float(self._approach(hand, place_m + hand.position_m - hand.block_m, hand.yaw_rad) < 0.008)
            hand.block_m += hand.position_m - before_m
        elif is_on_plate(np.append(hand.block_m[:2], place_m[2]), plate_m):
            command = 1.0
            if hand.opening > self._grasp_opening + 0.2:
                hand.position_m[2] += np.clip(
                    grasp_height_m + _LIFT_M - hand.position_m[2], 0, _SPEED_M_S * self._step_s
                )
        else:
            grasp_m = np.append(hand.block_m[:2], grasp_height_m)
            miss_m = self._approach(hand, grasp_m, block_yaw_rad)
            is_empty = hand.opening < self._grasp_opening - 0.15
            command = float(is_empty or miss_m > (0.008 if hand.opening > _OPEN else 0.016))
        goal = command or (self._grasp_opening if has_block else 0)
        most = _STROKES_PER_S * self._step_s
        hand.opening += np.clip(goal - hand.opening, -most, most)
        return command

    def _approach(self, hand: _Hand, goal_m: np.ndarray, yaw_rad: float) -> float:
        """Comes down a funnel over the goal, rising to it first. Gives the distance that was left before the step."""
        offset_m, turn_rad = goal_m - hand.position_m, yaw_rad - hand.yaw_rad
        aside_m = np.linalg.norm(offset_m[:2]) + 0.05 * abs(turn_rad)
        way_m = offset_m + np.array([0, 0, np.clip(2.5 * (aside_m - 0.008), 0, _LIFT_M)])
        way_m[:2] *= np.clip((0.05 - way_m[2]) / 0.03, 0, 1)
        hand.position_m += way_m / max(1, np.linalg.norm(way_m) / (_SPEED_M_S * self._step_s))
        hand.yaw_rad += np.clip(turn_rad, -_TURN_RAD_S * self._step_s, _TURN_RAD_S * self._step_s)
        return float(np.linalg.norm(offset_m) + 0.05 * abs(turn_rad))
