import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

from anchor_align_ros import Policy
from anchor_align_ros.errors import CheckpointError, InputError

from small_checkpoint import INSTRUCTION, STATE, frame, images, write_checkpoint

# Recorded from this package at a commit that passed test_parity.py, so that parity is held without fixtures.
GOLDEN = Path(__file__).with_name("golden_actions.json")


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    return Policy.load(write_checkpoint(tmp_path_factory.mktemp("policy") / "checkpoint"))


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 2e-5), ("bfloat16", 0.05)])
@pytest.mark.parametrize("head", ["improved", "original"])
def test_golden_actions(tmp_path, head, precision, tolerance):
    policy = Policy.load(write_checkpoint(tmp_path / head, improved=head == "improved"), precision=precision)
    actions = policy.predict(images(), STATE, INSTRUCTION)
    np.testing.assert_allclose(actions, json.loads(GOLDEN.read_text())[head], atol=tolerance, rtol=0)


def test_on_a_cpu_batch_mates_and_other_threads_change_nothing(checkpoint):
    policy = Policy.load(checkpoint, device="cpu")
    queries = [(images(seed), STATE, text) for seed, text in enumerate(["stop", INSTRUCTION, "wipe the table " * 5])]
    alone = [policy.predict(*query) for query in queries]
    assert not np.allclose(alone[0], alone[1], atol=1e-3)
    np.testing.assert_array_equal(policy.predict_batch(queries), alone)
    np.testing.assert_array_equal(policy.predict_batch(queries[::-1])[::-1], alone)
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(policy.predict, *zip(*queries, strict=True))), alone)


def test_inputs_are_left_as_they_were_and_their_order_and_case_do_not_matter(policy):
    frames, state = images(), np.array(STATE)
    for array in (*frames.values(), state):
        array.setflags(write=False)
    reordered = {"wrist": np.asfortranarray(frames["wrist"]), "primary": frames["primary"]}
    np.testing.assert_array_equal(
        policy.predict(reordered, STATE, INSTRUCTION.upper()), policy.predict(frames, state, INSTRUCTION)
    )


@pytest.mark.parametrize("size", [(1, 1), (224, 224), (225, 223), (720, 1280)])
def test_any_image_size_keeps_its_colour(policy, size):
    frames = dict.fromkeys(policy.cameras, np.full((*size, 3), 128, np.uint8))
    usual = dict.fromkeys(policy.cameras, np.full((256, 256, 3), 128, np.uint8))
    np.testing.assert_array_equal(policy.predict(frames, STATE, "stop"), policy.predict(usual, STATE, "stop"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"images": {"primary": frame(0)}}, r"\['primary', 'wrist'\], but got \['primary'\]"),
        ({"images": images() | {"side": frame(0)}}, "'side'"),
        ({"images": [frame(0), frame(1)]}, "Pass a dictionary"),
        ({"images": images() | {"wrist": frame(0) / 255}}, "'wrist' image is float64"),
        ({"images": images() | {"wrist": frame(0).transpose(2, 0, 1)}}, r"shape \(3, 256, 256\)"),
        ({"images": images() | {"wrist": None}}, "'wrist' image is object"),
        ({"images": images() | {"wrist": frame(0, 2, 8193)}}, "1 to 8192 pixels"),
        ({"images": images() | {"wrist": frame(0)[:0]}}, "1 to 8192 pixels"),
        ({"images": images() | {"wrist": [[1], [2, 3]]}}, "not an array"),
        ({"state": STATE[:7]}, r"shape \(7,\), but the checkpoint takes 8"),
        ({"state": "home"}, "not a list of numbers"),
        ({"state": [0, 0, np.nan, 0, 0, 0, 0, np.inf]}, r"NaN or infinite at \[2, 7\]"),
        ({"instruction": ""}, "empty"),
        ({"instruction": " \n"}, "empty"),
        ({"instruction": None}, "not text"),
        ({"instruction": "caf\udce9"}, "UTF-8"),
        ({"instruction": "go " * 300}, "tokens with its prompt, and the limit is 256"),
        ({"instruction": "go " * 10**7}, "characters, and the limit is 4096"),
    ],
)
def test_bad_input_names_its_cause(policy, change, cause):
    with pytest.raises(InputError, match=cause):
        policy.predict(**{"images": images(), "state": STATE, "instruction": INSTRUCTION} | change)


def test_the_callers_autocast_changes_nothing(checkpoint):
    with torch.autocast("cpu"):
        actions = Policy.load(checkpoint, "cpu", "float32").predict(images(), STATE, INSTRUCTION)
    np.testing.assert_allclose(actions, json.loads(GOLDEN.read_text())["improved"], atol=2e-5, rtol=0)


def test_nan_actions_never_leave_the_policy(checkpoint):
    path = checkpoint / "proprio_projector--100_checkpoint.pt"
    torch.save({name: value * torch.nan for name, value in torch.load(path).items()}, path)
    with pytest.raises(CheckpointError, match="NaN"):
        Policy.load(checkpoint).predict(images(), STATE, INSTRUCTION)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"device": "gpu"}, "Unknown device"),
        ({"device": "cuda:200"}, "Unknown device"),
        ({"device": "cuda:99"}, "no device"),
        ({"device": "cpu", "compile": True}, "only a GPU"),
        ({"precision": "float23"}, "float32"),
    ],
)
def test_bad_options_name_their_cause(checkpoint, options, cause):
    with pytest.raises(InputError, match=cause):
        Policy.load(checkpoint, **options)
