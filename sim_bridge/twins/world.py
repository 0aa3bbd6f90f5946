"""The tabletop's physics and cameras."""

import copy
from typing import Any

import numpy as np

from anchor_align_ros.robot.kinematics import placement_matrix
from anchor_align_ros.robot.profile import RobotProfile
from sim_bridge.twins.scene import PHYSICS_STEP_S, build_model, build_of, mujoco, table_placement
from sim_bridge.twins.task import BLOCK_COLOURS, BLOCK_SIDE_M, SCENE_CHANNELS, Layout, is_on_plate

IMAGE_SIZE_PX = (256, 256)
CAMERA_RATE_HZ = 30


class SimulatedArm:
    """Position servos on one arm's joints and fingers."""

    def __init__(self, model: Any, data: Any, name: str, joint_count: int, stroke_m: float):
        self._model, self._data, self._half_stroke_m = model, data, stroke_m / 2
        names = [f"{name}/{index}" for index in range(joint_count)] + [f"{name}/finger{side:+}" for side in (1, -1)]
        self._positions = np.array([model.joint(name).qposadr[0] for name in names])
        self._speeds = np.array([model.joint(name).dofadr[0] for name in names[:-2]])
        self._servos = np.array([model.actuator(name).id for name in names])
        self._bodies = [model.body(name).id for name in (*names, f"{name}/hand")]
        self._powered = [array.copy() for array in self._motor_settings()]

    def _motor_settings(self) -> list[np.ndarray]:
        model = self._model
        return [model.actuator_gainprm, model.actuator_biasprm, model.body_gravcomp, model.dof_damping]

    @property
    def joints(self) -> np.ndarray:
        return self._data.qpos[self._positions[:-2]]

    @property
    def joint_speeds(self) -> np.ndarray:
        return self._data.qvel[self._speeds]

    @property
    def opening(self) -> float:
        return float(self._data.qpos[self._positions[-2:]].sum() / 2 / self._half_stroke_m)

    @property
    def tool_position_m(self) -> np.ndarray:
        return self._data.xpos[self._bodies[-1]].copy()

    def drive(self, joints: np.ndarray, opening: float) -> None:
        self._data.ctrl[self._servos] = np.append(joints, [opening * self._half_stroke_m] * 2)

    def place(self, joints: np.ndarray) -> None:
        self.drive(joints, 1)
        self._data.qpos[self._positions] = self._data.ctrl[self._servos]
        for settings, powered in zip(self._motor_settings(), self._powered, strict=True):
            settings[:] = powered

    def cut_torque(self) -> None:
        """Only damping is left, so the arm comes down."""
        self._model.actuator_gainprm[self._servos, 0] = self._model.actuator_biasprm[self._servos, 1] = 0
        self._model.body_gravcomp[self._bodies] = 0

    def jam(self) -> None:
        self._model.dof_damping[self._speeds] = 1e6


class World:
    def __init__(self, profile: RobotProfile, image_size_px: tuple[int, int] = IMAGE_SIZE_PX):
        self.profile, self.build, self.image_size_px = profile, build_of(profile), image_size_px
        self.model = build_model(profile, image_size_px)
        self.data = mujoco.MjData(self.model)
        self.arms = [
            SimulatedArm(self.model, self.data, arm.name, len(arm.joints), self.build.stroke_m)
            for arm in profile.robot.arms
        ]
        self.reset(0)

    def reset(self, seed: int) -> None:
        """The arms at home with open hands, and the things where the seed puts them."""
        self.layout = Layout.draw(self.build, seed)
        mujoco.mj_resetData(self.model, self.data)
        for simulated, arm in zip(self.arms, self.profile.robot.arms, strict=True):
            simulated.place(np.array(arm.home))
        table = table_placement(self.profile)
        world_from_table = placement_matrix(table)
        for name, (x, y, yaw) in self.layout.places.items():
            position_m = (world_from_table @ [x, y, 0 if name == "plate" else BLOCK_SIDE_M / 2, 1])[:3]
            if name == "plate":
                self.data.mocap_pos[0] = position_m
            else:
                half_turn = (yaw + table.rpy_rad[2]) / 2
                self.data.joint(name).qpos = *position_m, np.cos(half_turn), 0, 0, np.sin(half_turn)
        mujoco.mj_forward(self.model, self.data)

    def step(self, duration_s: float) -> None:
        mujoco.mj_step(self.model, self.data, round(duration_s / PHYSICS_STEP_S))

    def scene_readings(self) -> dict[str, float]:
        values = []
        for name in (*BLOCK_COLOURS, "plate"):
            body = self.data.body(name)
            values += [*body.xpos, np.arctan2(body.xmat[3], body.xmat[0])]
        return dict(zip(SCENE_CHANNELS, values, strict=True))

    def is_solved(self, colour: str) -> bool:
        """The block rests on the plate, and no hand is near it."""
        block_m = self.data.body(colour).xpos
        is_let_go = all(np.linalg.norm(arm.tool_position_m - block_m) > BLOCK_SIDE_M for arm in self.arms)
        return is_let_go and is_on_plate(block_m, self.data.mocap_pos[0])


def add_sensor_noise(images: dict[str, np.ndarray], random: np.random.Generator) -> None:
    """Without it a still scene would look frozen."""
    for image in images.values():
        image[0] ^= random.integers(0, 2, image[0].shape, np.uint8)


class Cameras:
    """They render a copy of the world, so physics may go on meanwhile. Use them from one thread."""

    def __init__(self, world: World):
        self._world, self._data = world, copy.copy(world.data)
        width, height = world.image_size_px
        self._renderer = mujoco.Renderer(world.model, height, width, max_geom=200)
        for flag in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            self._renderer.scene.flags[flag] = False

    def expose(self) -> None:
        self._data.qpos, self._data.mocap_pos = self._world.data.qpos, self._world.data.mocap_pos

    def render(self) -> dict[str, np.ndarray]:
        mujoco.mj_kinematics(self._world.model, self._data)
        mujoco.mj_comPos(self._world.model, self._data)
        mujoco.mj_camlight(self._world.model, self._data)
        images = {}
        for camera in self._world.profile.camera_names:
            self._renderer.update_scene(self._data, camera)
            images[camera] = self._renderer.render()
        return images

    def close(self) -> None:
        self._renderer.close()
