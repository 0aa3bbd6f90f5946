"""From raw frames to actions, against the outputs of the authors' own code."""

import json
import shutil

import numpy as np
import pytest

from anchor_align_ros import Policy
from sim_bridge.simulators.libero import axis_angle, controller_action

from model_frames import prepare_frame

TOLERANCES = {"float32": 5e-5, "bfloat16": 0.05}
TRANSPOSED = [3, 2, 0, 1, 4, 5]  # Spatial says right for +x, left for -x, forward for +y and backward for -y


def cases(folder):
    arrays = np.load(folder / "cases.npz")
    found = json.loads((folder / "cases.json").read_text())["cases"]
    assert found
    for case in found:
        turns = 2 if case["rotate_180"] else 0
        images = {camera: np.rot90(arrays[f"{case['name']}/{camera}"], turns) for camera in ("primary", "wrist")}
        yield case | {"images": images, "model_input": arrays[f"{case['name']}/model_input"]}


def assert_parity(policy, folder, expected_key="actions_normalized"):
    bounds = policy.statistics.action
    low, span = np.array(bounds.q01), np.subtract(bounds.q99, bounds.q01)
    for case in cases(folder):
        actions = (answer := policy.answer(case["images"], case["state"], case["instruction"])).actions
        normalised = np.where(bounds.mask, 2 * (actions - low) / span - 1, actions)
        tolerance = TOLERANCES[policy.details["precision"]]
        np.testing.assert_allclose(normalised, case[expected_key], atol=tolerance, rtol=0)
        if policy.details["precision"] == "float32":
            probabilities = answer.direction_probabilities
            np.testing.assert_allclose(probabilities, np.take(case["direction_probs"], TRANSPOSED), atol=1e-4, rtol=0)
        if expected_key == "actions_normalized":
            np.testing.assert_allclose(actions, case["actions"], atol=tolerance, rtol=0)


@pytest.mark.parametrize("precision", ["auto", *TOLERANCES])
def test_tiny(fixtures, precision):
    assert_parity(Policy.load(fixtures / "reference_tiny", precision=precision), fixtures / "reference_tiny")


@pytest.mark.parametrize("precision", ["float32", pytest.param("bfloat16", marks=pytest.mark.slow)])
def test_full_size(fixtures, full_checkpoint, precision):
    assert_parity(Policy.load(full_checkpoint, precision=precision), fixtures / "reference_full")


def test_original_head(fixtures, tmp_path):
    tiny = fixtures / "reference_tiny"
    for path in [*tiny.glob("*.*"), *(tiny / "head_v1").iterdir()]:
        shutil.copyfile(path, tmp_path / path.name)
    assert_parity(Policy.load(tmp_path, precision="float32"), tiny, "actions_normalized_head_v1")


def test_frames_are_identical_to_tensorflows(fixtures, device):
    for case in cases(fixtures / "reference_tiny"):
        prepared = [prepare_frame(frame, 224, device=device) for frame in case["images"].values()]
        np.testing.assert_array_equal(prepared, case["model_input"])


def test_the_released_long_checkpoint_keeps_its_words(fixtures, tmp_path):
    tiny = fixtures / "reference_tiny"
    for path in tiny.glob("*.*"):
        shutil.copyfile(path, tmp_path / path.name)
    statistics = tmp_path / "dataset_statistics.json"
    statistics.write_text(statistics.read_text().replace("libero_spatial", "libero_10"))
    policy, case = Policy.load(tmp_path, precision="float32"), next(cases(tiny))
    answer = policy.answer(case["images"], case["state"], case["instruction"])
    np.testing.assert_allclose(answer.direction_probabilities, case["direction_probs"], atol=1e-4, rtol=0)


def test_liberos_state_and_gripper_conventions(fixtures):
    for case in cases(fixtures / "reference_tiny"):
        np.testing.assert_allclose(axis_angle(np.array(case["eef_quat_xyzw"])), case["state"][3:6], atol=1e-12)
        commands = [controller_action(action) for action in np.array(case["actions"])]
        np.testing.assert_array_equal(commands, case["actions_libero_env"])
