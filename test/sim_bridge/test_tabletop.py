import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from anchor_align_ros.errors import InputError
from anchor_align_ros.inference.chunk_policy import open_policy
from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.robot.profile_files import load_robot_profile
from sim_bridge.benches.playback import measure_playback
from sim_bridge.links import DirectLink
from sim_bridge.options import EvalOptions, Plan
from sim_bridge.simulators.episode import run_episode
from sim_bridge.tabletop import Tabletop, TabletopEpisode
from sim_bridge.twins.cell import Cell
from sim_bridge.twins.task import BLOCK_COLOURS, BUILDS, Layout

from arm_rig import write_profile


def open_benchmark(name, profile, latency_ms):
    return Plan.of(EvalOptions(benchmark=name, profile=profile, latency_ms=latency_ms, out="-")).benchmark


def play(name, seed, latency_s, policy=None, instruction=None):
    profile = load_robot_profile(name)
    cell, policy = Cell(profile, seed), policy or open_policy(PolicyOptions(checkpoint="expert"), profile)
    episode = TabletopEpisode(cell, None, latency_s)
    episode.instruction = instruction or episode.instruction
    link, rules = DirectLink(policy, profile), (policy.details, profile.sensor_channels, round(8 * profile.rate_hz))
    return cell, SimpleNamespace(**run_episode(episode, lambda query: link.answer([query])[0], *rules))


@pytest.mark.parametrize("latency_ms", [0, 100, 300])
@pytest.mark.parametrize(
    ("name", "seeds"), [("xarm7", 3), ("yam_bimanual", 3), ("xarm7_joints", 1), ("xarm7_servo", 1)]
)
def test_the_expert_succeeds_within_the_limits(name, seeds, latency_ms):
    for seed in range(latency_ms, latency_ms + seeds):
        cell, rollout = play(name, seed, latency_ms / 1000)
        assert (rollout.success, cell.twin.audit.violations) == (True, {})
        assert latency_ms > 100 or cell.controller.run.ticks_waited == 0


def test_another_block_on_the_plate_is_no_success():
    other = next(colour for colour in BLOCK_COLOURS if colour != Layout.draw(BUILDS["xarm7"], 0).colour)
    cell, rollout = play("xarm7", 0, 0, instruction=f"Put the {other.upper()} one there.")
    assert (rollout.success, cell.twin.world.is_solved(other)) == (False, True)


def test_a_safety_stop_ends_the_episode_with_its_cause():
    policy = open_policy(PolicyOptions(checkpoint="expert"), load_robot_profile("xarm7"))
    policy.predict_batch = lambda _: [np.full((8, 7), 0.9)]
    _, rollout = play("xarm7", 0, 0, policy)
    assert (rollout.success, rollout.steps) == (False, 1)
    assert "workspace" in rollout.fault


def test_the_named_block_shows_in_every_primary_image():
    for name in ("xarm7_tabletop", "yam_tabletop"):
        for index in range(3):
            with Tabletop(**open_benchmark(name, None, None).arguments).start(0, index, 700_000 + index) as episode:
                pixels = episode.images()["primary"].astype(int)
            channel = next(index for index, colour in enumerate(BLOCK_COLOURS) if colour in episode.instruction)
            assert (pixels[..., channel] > 2 * np.delete(pixels, channel, -1).max(-1) + 20).sum() > 50


def test_topics_and_direct_calls_give_one_trajectory(anchor_align, tmp_path):
    options = ["--checkpoint", "expert", "--benchmark", "yam_tabletop", "--episodes", 1, "--latency-ms", 100]
    runs = {via: anchor_align("eval", *options, "--via", via, "--out", tmp_path / via) for via in ("ros", "direct")}
    for run in runs.values():
        assert "1 of 1 episodes solved" in run.succeed()
    assert (tmp_path / "ros/episodes.jsonl").read_text() == (tmp_path / "direct/episodes.jsonl").read_text()
    assert json.loads((tmp_path / "ros/summary.json").read_text())["latency_ms"] == 100


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("yam_tabletop", "xarm7", None), "arm model 'yam'"),
        (("libero_goal", None, 100), "Leave out profile and latency"),
    ],
)
def test_options_that_a_benchmark_cannot_honour_are_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        open_benchmark(*arguments)


def test_only_stop_and_infer_playback_pauses(tmp_path):
    figures = measure_playback("xarm7_joints", 0.1, 1, tmp_path / "speed.png")
    assert figures["overlapped"]["mean_pauses"] == 0
    assert figures["stop and infer"]["mean_pauses"] >= 4
    assert (tmp_path / "speed.png").stat().st_size


def test_the_table_goes_where_a_profile_puts_its_arm(tmp_path):
    arm = load_robot_profile("xarm7").robot.arms[0].model_dump(mode="json")
    arm["base"] = {"xyz_m": [1, 0.5, 0.75], "rpy_rad": [0, 0, 1.2]}
    limits = {"workspace_min_m": [0.6, 0.5, 0.755], "workspace_max_m": [1.6, 1.3, 1.3]}
    cameras = [{"name": name, "topic": name} for name in ("overhead", "hand", "side")]
    cell, rollout = play(write_profile(tmp_path, robot={"arms": [arm]}, limits=limits, cameras=cameras), 0, 0.1)
    assert (rollout.success, cell.twin.audit.violations) == (True, {})


def test_several_benchmarks_get_one_report_although_one_cannot_run(anchor_align, tmp_path):
    options = ("--checkpoint", "expert", "--via", "direct", "--episodes", 1, "--max-steps", 2, "--out", tmp_path)
    command = anchor_align(
        "eval",
        "--benchmark",
        "xarm7_tabletop,calvin_abc_d,yam_tabletop",
        *options,
        "--simulator-python",
        sys.executable,
    )
    assert (command.finish(), command.err.splitlines()[-1].endswith("above: calvin_abc_d.")) == (2, True)
    folders = tmp_path / "xarm7_tabletop", tmp_path / "yam_tabletop"
    anchor_align("report", *folders, "--out", tmp_path / "again").succeed()
    table = (tmp_path / "table.csv").read_text()
    assert (table, table.count("_tabletop,all,1,0.0")) == ((tmp_path / "again/table.csv").read_text(), 2)
