"""Slow moves to a stored pose. The whole path is checked before any of it is made."""

from collections.abc import Generator, Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np

from anchor_align_ros.control.limiter import PADDING, worsens
from anchor_align_ros.control.spaces import JointSpace, PoseSpace, Space
from anchor_align_ros.errors import ArmFault
from anchor_align_ros.robot import poses
from anchor_align_ros.robot.action_space import ActionSpace

_SAMPLE_SPACING = 0.005  # metres or radians
_SAFE_FALL_M = 0.05


class Planner(Protocol):
    def plan(self, start: np.ndarray, goal: np.ndarray) -> Generator[None, None, np.ndarray]:
        """Waits without blocking for a path of joints that is free of collisions."""


class StoredPoses:
    """The profile's home and park poses, as commands. Creating it refuses poses that break the limits."""

    def __init__(self, arms: ActionSpace):
        self.space: Space = JointSpace(arms) if arms.kinematics else PoseSpace(arms)
        self._arms, robot = arms, arms.profile.robot
        self.home = self._command("home", [arm.home for arm in robot.arms])
        parks = [arm.park for arm in robot.arms if arm.park is not None]
        self.park = self._command("park", parks) if len(parks) == len(robot.arms) else None
        if self.park is not None:
            self.checked_path([self.home, self.park], "from home to park")
            self.checked_path([self.park, self.home], "from park to home")

    def _command(self, name: str, values: Sequence[tuple[float, ...]]) -> np.ndarray:
        kinematics = self._arms.kinematics
        command = np.array(values) if kinematics else poses.from_numbers(values)
        inside = command
        if kinematics is not None:  # a pose may lie on a joint's limit, as a folded YAM's does
            inside = command.clip(kinematics.lower_rad + 2 * PADDING, kinematics.upper_rad - 2 * PADDING)
        broken = (self.space.margins(command) < 0) | (self.space.margins(inside) < PADDING)
        if broken.any():
            raise ArmFault(
                f"The {name} pose of the profile {self._arms.profile.name!r} is not safe: "
                f"{self.space.breaches[broken.argmax()]}. Choose another."
            )
        return inside

    def checked_path(self, corners: Sequence[np.ndarray], journey: str) -> np.ndarray:
        """Close samples of the straight lines between `corners`."""
        space, pieces = self.space, [corners[0][None]]
        for start, end in pairwise(corners):
            step = space.step_between(start, end)
            count = int(np.abs(step).max() / _SAMPLE_SPACING) + 1
            pieces.append(space.moved(start, np.linspace(0, 1, count + 1)[1:, None, None] * step))
        path = np.concatenate(pieces)
        margins = space.margins(path)
        worse = worsens(margins[:-1], margins[1:]).any(axis=0)
        if worse.any():
            raise ArmFault(
                f"The path {journey} is not safe: {space.breaches[worse.argmax()]}. "
                "Move the arm clear by hand, or change the pose or the workspace in the profile."
            )
        return path

    def path_to_park(self, start: np.ndarray) -> np.ndarray:
        """By way of home, which lifts the tool clear of the table, unless the arm is already on the way."""
        assert self.park is not None
        is_on_the_way = np.abs(start - self.park).max() < 0.5 * np.abs(self.home - self.park).max()
        return self.checked_path([start, *([] if is_on_the_way else [self.home]), self.park], "to park")

    def is_lying_down(self, joints: np.ndarray) -> bool:
        """Whether no part of an arm could fall further than it would from its park pose."""
        assert isinstance(self.space, JointSpace)
        assert self.park is not None
        heights_m, parked_m = self.space.skeletons(np.array([joints, self.park]))[..., 2]
        is_folded = np.abs(joints - self.park)[:, 1:3].max() < 0.25
        return bool(is_folded and (heights_m < parked_m + _SAFE_FALL_M).all())
