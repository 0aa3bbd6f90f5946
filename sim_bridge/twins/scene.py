"""Builds the tabletop: a profile's arms from their kinematics, with blocks, a mug, a plate and cameras."""

from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np

from anchor_align_ros.errors import unknown
from anchor_align_ros.robot import poses
from anchor_align_ros.robot.arms import Arm, ArmModel, Placement
from anchor_align_ros.robot.profile import RobotProfile
from sim_bridge.rendering import import_mujoco
from sim_bridge.twins.task import BLOCK_COLOURS, BLOCK_SIDE_M, BUILDS, PLATE_HEIGHT_M, PLATE_RADIUS_M, Build

mujoco = import_mujoco()
_SHAPES = mujoco.mjtGeom
PHYSICS_STEP_S = 0.002
_RGBA = {"red": (0.85, 0.1, 0.1, 1), "green": (0.1, 0.7, 0.15, 1), "blue": (0.1, 0.25, 0.9, 1)}
_DARK = (0.15, 0.15, 0.15, 1)
# Contact masks: a hand touches things and the table, and links touch nothing.
_THING, _HAND, _GHOST = ({"contype": kind, "conaffinity": affinity} for kind, affinity in ((1, 3), (2, 0), (0, 0)))


@dataclass(frozen=True)
class _View:
    position_m: tuple[float, float, float]
    target_m: tuple[float, float, float]
    up: tuple[float, float, float]
    fovy_deg: float


def build_of(profile: RobotProfile) -> Build:
    model = profile.robot.model
    if model is None or model.name not in BUILDS:
        raise unknown("twin for the arm model", model.name if model else "none", BUILDS)
    return BUILDS[model.name]


def table_placement(profile: RobotProfile) -> Placement:
    """Level, between the bases and facing as the first does, at their height or else just under the workspace."""
    bases = [arm.base for arm in profile.robot.arms]
    x, y, z = np.mean([base.xyz_m for base in bases], axis=0).tolist()
    z = min(z, profile.limits.workspace_min_m[2] - 0.005)
    return Placement(xyz_m=(x, y, z), rpy_rad=(0, 0, bases[0].rpy_rad[2]))


def build_model(profile: RobotProfile, image_size_px: tuple[int, int]) -> Any:
    build, spec = build_of(profile), mujoco.MjSpec()
    assert profile.robot.model is not None
    spec.option.timestep, spec.option.impratio = PHYSICS_STEP_S, 10
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.compiler.degree = False
    spec.stat.extent = 1
    visual = spec.visual
    visual.global_.offwidth, visual.global_.offheight = image_size_px
    visual.quality.offsamples, visual.quality.numslices, visual.quality.numstacks = 0, 14, 4
    visual.headlight.ambient, visual.headlight.diffuse, visual.headlight.specular = [0.5] * 3, [0.5] * 3, [0] * 3
    table = spec.worldbody.add_body(**_placed(table_placement(profile)))
    table.add_geom(type=_SHAPES.mjGEOM_PLANE, size=[1.5, 1.5, 3], rgba=[0.62, 0.52, 0.4, 1], **_THING)
    _add_things(spec.worldbody)
    side = build.wrist_camera_x_m
    wrist_view = _View((side, 0, -0.08), (0, 0, 0.05), (side, 0, 0), 75)
    wrists = [(_add_arm(spec, arm, profile.robot.model, build), wrist_view) for arm in profile.robot.arms]
    mounts = [(table, _View(*build.primary_view_m, (0, 0, 1), 48)), *wrists]
    for camera, mount in zip(profile.camera_names, cycle(mounts)):
        _add_camera(camera, *mount)
    return spec.compile()


def _placed(placement: Placement) -> dict[str, Any]:
    pose = poses.from_numbers(placement.xyz_m + placement.rpy_rad, "euler_xyz")
    return {"pos": pose[:3], "quat": np.roll(pose[3:], 1)}


def _add_things(world: Any) -> None:
    plate = world.add_body(name="plate", mocap=True)
    size = [PLATE_RADIUS_M, PLATE_HEIGHT_M, 0]  # half of it lies in the table
    plate.add_geom(type=_SHAPES.mjGEOM_CYLINDER, size=size, rgba=[0.95, 0.95, 0.95, 1], **_GHOST)
    # A box gives a block four contacts to rest on, where a cylinder gives it one.
    size = [0.8 * PLATE_RADIUS_M, 0.8 * PLATE_RADIUS_M, PLATE_HEIGHT_M]
    plate.add_geom(type=_SHAPES.mjGEOM_BOX, size=size, group=3, **_THING)
    for colour in BLOCK_COLOURS:
        block = world.add_body(name=colour)
        block.add_freejoint(name=colour)
        block.add_geom(type=_SHAPES.mjGEOM_BOX, size=[BLOCK_SIDE_M / 2] * 3, mass=0.05, rgba=_RGBA[colour], **_THING)
    mug, yellow = world.add_body(name="mug"), [0.95, 0.8, 0.1, 1]
    mug.add_freejoint(name="mug")
    mug.add_geom(type=_SHAPES.mjGEOM_CYLINDER, size=[0.025, BLOCK_SIDE_M / 2, 0], mass=0.1, rgba=yellow, **_THING)
    mug.add_geom(type=_SHAPES.mjGEOM_BOX, size=[0.01, 0.004, 0.012], pos=[0.033, 0, 0], mass=0, rgba=yellow, **_GHOST)


def _add_arm(spec: Any, arm: Arm, model: ArmModel, build: Build) -> Any:
    body = spec.worldbody.add_body(**_placed(arm.base))
    for index, joint in enumerate(model.joints):
        _add_link(body, joint.xyz_m, build.link_masses_kg[index], build)
        name = f"{arm.name}/{index}"
        body = body.add_body(name=name, gravcomp=build.gravity_compensation, **_placed(joint))
        body.add_joint(name=name, axis=joint.axis, range=joint.range_rad, armature=build.armature_kg_m2)
        _add_servo(spec, name, build.stiffnesses[index], build.dampings[index], build.max_torque_n_m)
    _add_link(body, tuple(np.multiply(model.tool.xyz_m, 0.35)), build.link_masses_kg[-1], build)
    hand = body.add_body(name=f"{arm.name}/hand", gravcomp=build.gravity_compensation, **_placed(model.tool))
    size = [0.02, build.stroke_m / 2 + 0.012, 0.012]
    hand.add_geom(type=_SHAPES.mjGEOM_BOX, size=size, pos=[0, 0, -0.075], mass=0.2, rgba=_DARK, **_HAND)
    for side in (1, -1):
        name = f"{arm.name}/finger{side:+}"
        finger = hand.add_body(name=name, gravcomp=build.gravity_compensation)
        slide = mujoco.mjtJoint.mjJNT_SLIDE
        finger.add_joint(name=name, type=slide, axis=[0, side, 0], range=[0, build.stroke_m / 2], armature=0.2)
        pad = {"size": [0.012, 0.005, 0.033], "pos": [0, side * 0.005, -0.03], "friction": [1.5, 0.02, 0.001]}
        finger.add_geom(type=_SHAPES.mjGEOM_BOX, mass=0.03, rgba=_DARK, condim=4, **pad, **_HAND)
        _add_servo(spec, name, 600, 20, 15)
    return hand


def _add_link(body: Any, end_m: tuple[float, ...], mass_kg: float, build: Build) -> None:
    looks = {"size": [build.link_radius_m, 0, 0], "mass": mass_kg, "rgba": build.rgba, **_GHOST}
    if any(end_m):
        body.add_geom(type=_SHAPES.mjGEOM_CAPSULE, fromto=[0, 0, 0, *end_m], **looks)
    else:
        body.add_geom(type=_SHAPES.mjGEOM_SPHERE, **looks)


def _add_servo(spec: Any, joint: str, stiffness: float, damping: float, max_force: float) -> None:
    servo = spec.add_actuator(name=joint, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    servo.biastype, servo.forcerange = mujoco.mjtBias.mjBIAS_AFFINE, [-max_force, max_force]
    servo.gainprm[0], servo.biasprm[1:3] = stiffness, [-stiffness, -damping]


def _add_camera(name: str, body: Any, view: _View) -> None:
    backward = np.subtract(view.position_m, view.target_m)
    right = np.cross(view.up, backward)
    body.add_camera(name=name, pos=view.position_m, xyaxes=[*right, *np.cross(backward, right)], fovy=view.fovy_deg)
