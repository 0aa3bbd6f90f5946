import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest

from anchor_align_ros.robot import poses
from anchor_align_ros.robot.arms import Placement
from anchor_align_ros.robot.kinematics import Kinematics
from anchor_align_ros.robot.profile_files import load_robot_profile
from sim_bridge.twins.scene import mujoco
from sim_bridge.twins.world import World


def without_meshes(path):
    root = ElementTree.parse(path).getroot()
    for parent in list(root.iter()):
        for child in [child for child in parent if child.tag in ("geom", "mesh")]:
            parent.remove(child)
    return root


def xarm7(folder):
    root = without_meshes(folder / "xarm7/xarm7.xml")
    root.find(".//body[@name='link_base']").set("pos", "0 0 0")  # Menagerie stands it on a pedestal
    # Menagerie also turns the symmetric gripper by half a turn, which xarm_description's link_tcp does not.
    root.find(".//site[@name='link_tcp']").set("quat", "0 0 0 1")
    return root, "link_tcp"


def yam_bimanual(folder):
    root = without_meshes(folder / "yam/yam.xml")
    root.find(".//body[@name='link6']").append(without_meshes(folder / "yam/linear_4310.xml").find("worldbody/body"))
    return root, "grasp_site"


def kinematics_of(name, base=None):
    return Kinematics(load_robot_profile(name).robot.model, [base or Placement()])


def random_joints(kinematics, count):
    return np.random.default_rng(0).uniform(
        kinematics.lower_rad, kinematics.upper_rad, (count, 1, len(kinematics.lower_rad))
    )


@pytest.mark.parametrize("vendor_model", [xarm7, yam_bimanual])
def test_a_thousand_poses_agree_with_the_vendors_model(vendor_models, vendor_model):
    root, site = vendor_model(vendor_models)
    model = mujoco.MjModel.from_xml_string(ElementTree.tostring(root, encoding="unicode"))
    data, kinematics = mujoco.MjData(model), kinematics_of(vendor_model.__name__)
    lower, upper = model.jnt_range[: len(kinematics.lower_rad)].T
    assert (lower - 1e-9 <= kinematics.lower_rad).all()
    assert (kinematics.upper_rad <= upper).all()
    joints = random_joints(kinematics, 1000)
    for [angles], tool in zip(joints, kinematics.frames(joints)[:, 0, -1], strict=True):
        data.qpos[: len(angles)] = angles
        mujoco.mj_kinematics(model, data)
        assert np.linalg.norm(tool[:3, 3] - data.site(site).xpos) < 1e-4
        assert np.abs(tool[:3, :3].ravel() - data.site(site).xmat).max() < 1e-4


@pytest.mark.parametrize("name", ["xarm7", "yam_bimanual"])
def test_the_twin_has_the_profiles_kinematics(name):
    world = World(profile := load_robot_profile(name))
    kinematics = Kinematics(profile.robot.model, [arm.base for arm in profile.robot.arms])
    tools = kinematics.tool_poses(np.array([arm.joints for arm in world.arms]))
    np.testing.assert_allclose(tools[:, :3], [arm.tool_position_m for arm in world.arms], atol=1e-9)


@pytest.mark.parametrize("name", ["xarm7", "yam_bimanual"])
def test_jacobians_match_finite_differences(name):
    kinematics = kinematics_of(name, Placement(xyz_m=(1, 2, 3), rpy_rad=(0.3, -0.2, 2)))
    joints = random_joints(kinematics, 20)
    step = np.random.default_rng(1).normal(0, 1e-7, joints.shape)
    motion = poses.motion_between(kinematics.tool_poses(joints), kinematics.tool_poses(joints + step))
    np.testing.assert_allclose(
        (kinematics.jacobians(kinematics.frames(joints)) @ step[..., None])[..., 0], motion, atol=1e-12
    )


@pytest.mark.parametrize("name", ["xarm7", "yam_bimanual"])
def test_ik_stays_by_its_seed_and_within_the_limits(name):
    kinematics, home = kinematics_of(name), np.array([load_robot_profile(name).robot.arms[0].home])
    joints = home + np.random.default_rng(0).uniform(-0.2, 0.2, (50, *home.shape))
    solved = kinematics.solve(goals := kinematics.tool_poses(joints), home)
    assert np.abs(poses.motion_between(kinematics.tool_poses(solved), goals)).max() < 1e-4
    assert np.abs(solved - home).max() < 0.4
    far = kinematics.solve(np.array([[5, 0, 0, 0, 0, 0, 1.0]]), home)
    assert ((kinematics.lower_rad <= far) & (far <= kinematics.upper_rad)).all()
