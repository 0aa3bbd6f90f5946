"""From raw frames to actions, against the outputs of the authors' own code."""

import json
import shutil

import numpy as np
import pytest
import torch

from anchor_align_ros import Policy
from anchor_align_ros.model.released import load_released
from sim_bridge.simulators.libero import axis_angle, controller_action

from model_frames import prepare_frame

TOLERANCES = {"float32": 5e-5, "bfloat16": 0.05}
DIRECTION_IDS = [13435, 81196, 2359, 1291, 454, 2923]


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
        actions = policy.predict(case["images"], case["state"], case["instruction"])
        normalised = np.where(bounds.mask, 2 * (actions - low) / span - 1, actions)
        tolerance = TOLERANCES[policy.details["precision"]]
        np.testing.assert_allclose(normalised, case[expected_key], atol=tolerance, rtol=0)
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


@torch.no_grad()
def test_the_alignment_projector_names_the_same_direction(fixtures):
    model = load_released(fixtures / "reference_tiny").model.float().eval()
    for case in cases(fixtures / "reference_tiny"):
        ids = torch.tensor([case["input_ids"]])
        states = model.backbone(torch.from_numpy(case["model_input"])[None], ids, torch.tensor([ids.shape[1]]))
        logits = model.direction_logits(states, states.last_prompt_position - 1)
        np.testing.assert_allclose(logits[0, DIRECTION_IDS].softmax(0), case["direction_probs"], atol=1e-4)


def test_liberos_state_and_gripper_conventions(fixtures):
    for case in cases(fixtures / "reference_tiny"):
        np.testing.assert_allclose(axis_angle(np.array(case["eef_quat_xyzw"])), case["state"][3:6], atol=1e-12)
        commands = [controller_action(action) for action in np.array(case["actions"])]
        np.testing.assert_array_equal(commands, case["actions_libero_env"])
