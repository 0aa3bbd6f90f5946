"""From `record --sim` through `convert` and back onto the twin."""

import json
import os

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from anchor_align_ros.inference.options import PolicyOptions
from sim_bridge.benchmark import environment_seed
from sim_bridge.twins.cell import Cell
from sim_bridge.twins.demonstrations import demo_seed
from training.diagnosis.run import diagnose

from demo_bags import Converted

CHUNK_STEPS = 8


def replay(episode, profile, seed):
    """In chunks, as a policy that knew the episode by heart would give them. It gives the tools' path."""
    cell = Cell(profile, seed)
    cell.targets_are_commands = profile.action.source == "commanded"
    cell.connect()
    cell.enable()
    arms, controller, path_m = cell.controller.arms, cell.controller, []
    targets = arms.targets(
        episode.actions.astype(float), controller.commanded() if cell.targets_are_commands else controller.measured
    )
    started_s = cell.clock.steady_s()
    for step in range(len(episode) + round(profile.rate_hz)):
        cell.send_chunk(targets[np.arange(step, step + CHUNK_STEPS).clip(max=len(episode) - 1)])
        cell.run(started_s + (step + 1) / profile.rate_hz - cell.clock.steady_s())
        path_m.append(controller.measured.tool_poses[:, :3])
    assert controller.fault is None
    assert cell.twin.world.is_solved(cell.twin.world.layout.colour)
    return np.array(path_m)


@pytest.mark.parametrize("name", ["xarm7", "xarm7_joints", "yam_bimanual"])
def test_replaying_a_converted_demonstration_repeats_it_and_succeeds(anchor_align, tmp_path, name):
    record = (
        "record",
        "--sim",
        "--profile",
        name,
        "--out",
        tmp_path / "bags",
        "--episodes",
        1,
        "--seed",
        3,
        "--image-size",
        64,
    )
    assert "1 demonstrations are in" in anchor_align(*record).succeed()
    with AnyReader([tmp_path / "bags" / "sim_3_0000"]) as bag:  # another reader takes it for a standard bag
        assert bag.message_count == sum(1 for _ in bag.messages()) > 1000
    for source in ("commanded", "measured"):
        converted = Converted(tmp_path / "bags", profile=name, actions=source, name=source)
        [episode], profile = converted.episodes, converted.dataset.profile
        assert episode.instruction == Cell(profile, demo_seed(3, 0)).twin.world.layout.instruction
        path_m = replay(episode, profile, demo_seed(3, 0))
        by_arm = episode.states.astype(float).reshape(len(episode), path_m.shape[1], -1)
        shown_m = (
            by_arm[..., :3]
            if name != "xarm7_joints"
            else Cell(profile).controller.arms.kinematics.tool_poses(by_arm[..., :7])[..., :3]
        )
        distances_m = np.linalg.norm(shown_m[:, None] - path_m, axis=-1).max(axis=-1)
        assert distances_m.min(axis=1).max() < 0.015


def test_a_rerun_keeps_its_bags_and_no_demonstration_has_an_evaluations_scene(anchor_align, tmp_path):
    (tmp_path / "sim_7_0000").mkdir()
    out = anchor_align(
        "record", "--sim", "--profile", "xarm7", "--out", tmp_path, "--episodes", 2, "--image-size", 16
    ).succeed()
    assert "1 of these episodes" in out
    assert (sorted(os.listdir(tmp_path)), os.listdir(tmp_path / "sim_7_0000")) == (["sim_7_0000", "sim_7_0001"], [])
    evaluated = {environment_seed(seed, 0, episode) for seed in (6, 7, 8) for episode in range(1000)}
    assert not evaluated & {demo_seed(7, episode) for episode in range(99_000)}


@pytest.mark.parametrize(
    ("options", "words"), [(["--episodes", 3], "need --sim"), (["--sim", "--robot-ip", "192.0.2.1"], "no hardware")]
)
def test_options_of_the_twin_and_of_hardware_do_not_mix(anchor_align, tmp_path, options, words):
    assert words in anchor_align("record", "--profile", "xarm7", "--out", tmp_path, *options).only_error()


def test_noise_takes_the_hand_off_course_and_it_still_succeeds(anchor_align, tmp_path):
    paths_m = []
    for noise in (0, 0.1):
        bags = tmp_path / f"noise {noise}" / "bags"
        options = ("--episodes", 1, "--image-size", 64, "--noise", noise)
        assert "1 of 1" in anchor_align("record", "--sim", "--profile", "xarm7", "--out", bags, *options).succeed()
        paths_m.append(Converted(bags, profile="xarm7").episodes[0].states[:, :3])
    straight_m, strayed_m = paths_m
    assert np.linalg.norm(strayed_m[:, None] - straight_m, axis=-1).min(axis=1).max() > 0.01


def test_the_demo_policy_picks_the_block_that_is_named(anchor_align, tmp_path):
    options = ("--checkpoint", "demo", "--benchmark", "xarm7_tabletop", "--via", "direct", "--episodes", 5)
    anchor_align("eval", *options, "--seed", 1, "--save-rollouts", "--out", tmp_path).succeed()
    episodes = [json.loads(line) for line in (tmp_path / "episodes.jsonl").read_text().splitlines()]
    solved = [episode["instruction"] for episode in episodes if episode["success"]]
    assert len(solved) >= 4
    assert len(set(solved)) > 1
    summary = diagnose(PolicyOptions(checkpoint="demo"), tmp_path, tmp_path / "diagnosis", 30, (), None)
    assert (summary["follows_instruction"], summary["data"]["episodes"]) == (True, 5)
    assert summary["axes"]["direction"]["agreement"] > 0.5
