"""`bench accuracy`, and what it lets a real robot do."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from anchor_align_ros import Policy
from anchor_align_ros.errors import CheckpointError, InputError
from anchor_align_ros.inference.chunk_policy import open_policy
from anchor_align_ros.inference.int8_accuracy import ChannelError
from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.model.run_folders import DEMO_FOLDER
from anchor_align_ros.nodes.robot_graph import robot_graph
from anchor_align_ros.nodes.robot_options import RobotOptions
from anchor_align_ros.robot.profile_files import load_profile
from training.benches.accuracy import format_accuracy, measure_accuracy
from training.readers.opening import open_dataset

from training_rig import write_data

XARM7 = load_profile("xarm7")


def on_a_robot(checkpoint):
    return open_policy(PolicyOptions(checkpoint=str(checkpoint), precision="int8"), XARM7)


def test_the_errors_are_those_of_the_two_policies(tuned, data):
    accuracy = measure_accuracy(PolicyOptions(checkpoint=str(tuned), device="cpu"), [str(data)], samples=60)
    queries = [
        ({camera: frames[step] for camera, frames in episode.images.items()}, episode.states[step], episode.instruction)
        for episode in open_dataset(data)
        for step in range(len(episode))
    ]
    reference, int8 = (Policy.load(tuned, "cpu", precision) for precision in ("bfloat16", "int8"))
    errors = np.abs(int8.predict_batch(queries) - reference.predict_batch(queries))
    bounds = int8.statistics.action
    errors[..., :6] *= 2 / np.subtract(bounds.q99, bounds.q01)[:6]
    found = [(error.mean, error.largest) for error in accuracy.channels.values()]
    np.testing.assert_allclose(found, np.transpose([errors.mean((0, 1)), errors.max((0, 1))]), rtol=1e-4)
    assert errors.mean() > 0
    assert f"{errors[..., 6].mean():.4f}" in format_accuracy(accuracy, Path()).splitlines()[8]


def test_a_real_robot_takes_int8_only_with_this_checkpoints_result_within_the_bound(
    anchor_align, tuned, data, tmp_path
):
    checkpoint = shutil.copytree(tuned, tmp_path / "my policy")
    with pytest.raises(CheckpointError, match=r"not measured.*bench accuracy"):
        on_a_robot(checkpoint)
    open_policy(PolicyOptions(checkpoint=str(checkpoint), precision="int8"), XARM7, is_simulated=True)

    command = anchor_align("bench", "accuracy", "--checkpoint", checkpoint, "--data", data, "--samples", 20, "--json")
    stored = Path(json.loads(command.succeed())["path"])
    assert on_a_robot(checkpoint).details["int8_accuracy"] == "within its bound"
    with pytest.raises(CheckpointError, match="not measured"):
        on_a_robot(DEMO_FOLDER)

    good = stored.read_text()
    for error in (ChannelError(mean=0.021, p99=0.05, largest=0.05), ChannelError(mean=0.01, p99=0.11, largest=1)):
        result = json.loads(good)
        result["channels"]["gripper"] = error.model_dump()
        stored.write_text(json.dumps(result))
        with pytest.raises(CheckpointError, match="past its bound in gripper"):
            on_a_robot(checkpoint)
    stored.write_text(good[:100])
    with pytest.raises(CheckpointError, match="damaged"):
        on_a_robot(checkpoint)

    stored.write_text(good)
    weights = load_file(path := checkpoint / "trained.safetensors")
    save_file({name: tensor * 1.01 for name, tensor in weights.items()}, path)
    with pytest.raises(CheckpointError, match="not measured"):
        on_a_robot(checkpoint)


@pytest.mark.parametrize("sim", [False, True])
def test_only_a_twins_graph_lifts_the_guard(sim):
    graph = robot_graph(PolicyOptions(checkpoint="demo", precision="int8"), RobotOptions(profile="xarm7", sim=sim))
    assert (graph.nodes[1].parameters["sim"], graph.nodes[1].parameters["lockstep"]) == (sim, False)


def test_another_robots_data_or_too_little_is_refused(tuned, data, tmp_path):
    options = PolicyOptions(checkpoint=str(tuned))
    with pytest.raises(CheckpointError, match="was trained with"):
        measure_accuracy(options, [str(write_data(tmp_path / "joints", "xarm7_joints"))], 20)
    with pytest.raises(InputError, match="has 60 steps"):
        measure_accuracy(options, [str(data)], 61)
