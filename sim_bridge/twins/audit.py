"""Checks every command that reaches a twin against the profile's limits.

It shares no code with the limiter, and takes its geometry from MuJoCo.
"""

from collections import Counter
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.spatial.distance import cdist

from sim_bridge.twins.scene import mujoco
from sim_bridge.twins.world import World

_TOLERANCE = 1.01
# Poses travel as float32 millimetres, through the arm's own report, and differences magnify that rounding.
_ROUNDING_M, _ROUNDING_RAD = 2e-6, 5e-6


class _Stream:
    """One arm's commands since its last stop."""

    def __init__(self) -> None:
        self.last: dict[str, np.ndarray] = {}

    def change(self, name: str, value: np.ndarray) -> np.ndarray | None:
        before, self.last[name] = self.last.get(name), value
        return None if before is None else value - before


class Audit:
    def __init__(self, world: World, steady_s: Callable[[], float]):
        self._world, self._limits, self._steady_s = world, world.profile.limits, steady_s
        self._period_s = 1 / world.profile.playback.command_rate_hz
        self._data = mujoco.MjData(world.model)
        self.reset()

    def reset(self) -> None:
        self.violations: Counter[str] = Counter()
        self.commands, self.last_command_s = 0, 0.0
        self.stops_s: list[list[float]] = [[] for _ in self._world.arms]
        self._streams = [_Stream() for _ in self._world.arms]
        self._data.qpos = self._world.data.qpos

    def stopped(self, arm: int = 0) -> None:
        self.stops_s[arm] = [*self.stops_s[arm][-9:], self._steady_s()]
        self._streams[arm] = _Stream()

    def commanded_pose(self, world_from_tool: np.ndarray) -> None:
        velocities = self._check_tool(0, world_from_tool[:3, 3], world_from_tool[:3, :3])
        limits = [self._limits.max_acceleration_m_s2, self._limits.max_rotation_rad_s2]
        for name, step, limit, rounding in zip(
            ("acceleration", "angular acceleration"), velocities, limits, (_ROUNDING_M, _ROUNDING_RAD), strict=False
        ):
            if (change := self._streams[0].change(name, step)) is not None:
                self._check(name, np.linalg.norm(change) - rounding, limit * self._period_s**2)

    def commanded_joints(self, arm: int, joints: np.ndarray) -> None:
        model, name, stream = self._world.model, self._world.profile.robot.arms[arm].name, self._streams[arm]
        first = model.joint(f"{name}/0")
        lower, upper = model.jnt_range[first.id : first.id + len(joints)].T
        self._check_bound(stream, "joint range", np.minimum(joints - lower, upper - joints))
        if (step := stream.change("joints", joints)) is not None:
            self._check("joint speed", np.abs(step).max(), self._limits.max_joint_speed_rad_s * self._period_s)
            if (change := stream.change("joint step", step)) is not None:
                limit = self._limits.max_joint_acceleration_rad_s2 * self._period_s**2
                self._check("joint acceleration", np.abs(change).max(), limit)
        self._data.qpos[first.qposadr[0] : first.qposadr[0] + len(joints)] = joints
        mujoco.mj_kinematics(model, self._data)
        hand = self._data.body(f"{name}/hand")
        self._check_tool(arm, hand.xpos.copy(), hand.xmat.reshape(3, 3).copy())
        if arm == 1:
            distance_m = cdist(self._centre_line(0), self._centre_line(1)).min()
            self._check("arm distance", self._limits.min_arm_distance_m, distance_m)

    def _check_tool(self, arm: int, position_m: np.ndarray, rotation: np.ndarray) -> list[np.ndarray]:
        """Gives the step's translation and rotation, if there was a command before it."""
        limits, stream = self._limits, self._streams[arm]
        self.commands, self.last_command_s = self.commands + 1, self._steady_s()
        if not (np.isfinite(position_m).all() and np.isfinite(rotation).all()):
            self.violations["not finite"] += 1
        room_m = np.append(position_m - limits.workspace_min_m, limits.workspace_max_m - position_m)
        self._check_bound(stream, "workspace", room_m)
        step, turned = stream.change("position", position_m), stream.change("rotation", rotation)
        if step is None or turned is None:
            self._check("first command", np.linalg.norm(position_m - self._world.arms[arm].tool_position_m), 0.02)
            return []
        spin = turned @ rotation.T
        turn = np.array([spin[2, 1] - spin[1, 2], spin[0, 2] - spin[2, 0], spin[1, 0] - spin[0, 1]]) / 2
        self._check("speed", np.linalg.norm(step), limits.max_speed_m_s * self._period_s)
        self._check("rotation speed", np.linalg.norm(turn), limits.max_rotation_rad_s * self._period_s)
        return [step, turn]

    def _centre_line(self, index: int) -> np.ndarray:
        arm = self._world.profile.robot.arms[index]
        names = [*range(len(arm.joints)), "hand"]
        corners = [self._data.body(f"{arm.name}/{name}").xpos for name in names]
        return np.concatenate([np.linspace(start, end, 12) for start, end in pairwise(corners)])

    def _check_bound(self, stream: _Stream, name: str, room: np.ndarray) -> None:
        """An arm that starts outside may come back."""
        change = stream.change(name, room)
        if change is not None and ((room < 0) & (change < -_ROUNDING_M)).any():
            self.violations[name] += 1

    def _check(self, name: str, value: float | np.floating, limit: float) -> None:
        if value > limit * _TOLERANCE:
            self.violations[name] += 1
