"""The scene check, on the twin's own pictures."""

from contextlib import closing

import cv2
import numpy as np
import pytest

from anchor_align_ros.observation.scene import Scene
from anchor_align_ros.robot.profile_files import load_robot_profile
from sim_bridge.twins.world import Cameras, World

STATES = [np.array([[0.3, 1], [0.6, 0]]), np.array([[0.31, 1], [0.2, 0]])]


@pytest.fixture(scope="module")
def look():
    world = World(load_robot_profile("xarm7"), (128, 128))
    with closing(Cameras(world)) as cameras:

        def look(seed, camera="primary", turn_rad=(0, 0, 0)):
            world.reset(seed)
            mount = world.model.camera(camera)
            before = mount.quat.copy()
            w, x, y, z = before
            mount.quat += np.array([[-x, -y, -z], [w, -z, y], [z, w, -x], [-y, x, w]]) @ turn_rad / 2
            mount.quat /= np.linalg.norm(mount.quat)
            cameras.expose()
            images, mount.quat = cameras.render(), before
            return images

        yield look


@pytest.fixture(scope="module")
def scene(look):
    firsts = [look(seed) for seed in range(24)]
    frames = {camera: [each[camera] for each in firsts] for camera in firsts[0]}
    return Scene.model_validate_json(
        Scene.of(frames, ["x", "gripper"], STATES, [each[0] for each in STATES]).model_dump_json()
    )


def levels(scene, images):
    return [finding.level for finding in scene.camera_findings(images)]


def test_new_layouts_and_dimmer_light_are_the_same_scene(scene, look):
    for seed in range(100, 120):
        assert levels(scene, {name: (0.8 * each).astype(np.uint8) for name, each in look(seed).items()}) == ["ok"] * 2


@pytest.mark.parametrize("seed", range(100, 105))
def test_a_camera_that_was_turned_by_four_degrees_is_found(scene, look, seed):
    primary, wrist = scene.camera_findings(look(seed, turn_rad=(0, 0.07, 0)))  # to the left
    assert (primary.level, wrist.level) == ("warning", "ok")
    assert any(f"by +{percent}% to the right" in primary.message for percent in (7, 8, 9))
    assert levels(scene, look(seed, "wrist", turn_rad=(0.12, 0, 0))) == ["ok", "warning"]


def test_swapped_or_upturned_cameras_are_found_and_shown(scene, look, tmp_path):
    images = look(100)
    swapped = dict(zip(images, reversed(images.values()), strict=True))
    assert levels(scene, swapped) == ["error"] * 2
    assert levels(scene, {name: each[::-1, ::-1] for name, each in images.items()}) == ["warning"] * 2

    def colourfulness(live):
        scene.write_overlay(tmp_path / "scene.png", live)
        return np.ptp(cv2.imread(tmp_path / "scene.png")[:, -288:], axis=2).mean()

    assert colourfulness(swapped) > 2 * colourfulness(images)


@pytest.mark.parametrize(
    ("state", "words"), [((0.33, 1), "is where"), ((0.5, 1), "began here: x is 0.5"), ((300, 1), "came here: x is 300")]
)
def test_the_state_is_judged_against_all_states_and_their_starts(scene, state, words):
    [finding] = scene.state_findings(np.array(state))
    assert words in finding.message
