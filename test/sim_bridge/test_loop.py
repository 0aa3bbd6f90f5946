"""The loop and its results, on a benchmark small enough to reason about."""

import json
from contextlib import nullcontext
from dataclasses import replace

import av
import numpy as np
import pytest

from anchor_align_ros.errors import InputError
from anchor_align_ros.robot.profile_files import load_profile
from sim_bridge.loop import evaluate
from sim_bridge.options import EvalOptions, Plan
from sim_bridge.results import ResultsFolder


class Walk:
    """Solved on reaching x = 10 + the episode's number."""

    instruction, environment_seed, fault = "<script>walk</script>", 0, None

    def __init__(self, goal):
        self.goal, self.x = goal, 0

    def images(self):
        return dict.fromkeys(("primary", "wrist"), np.full((32, 32, 3), (int(self.x) * 20, 0, 0), np.uint8))

    def channels(self):
        return dict.fromkeys(load_profile("libero").state.channels, self.x)

    def schedule(self, chunk, policy):
        return chunk

    def step(self, action, render):
        self.x += action[0]
        return bool(self.x >= self.goal)


class Walks:
    profile_name = "libero"

    def start(self, task, episode, seed):
        return nullcontext(Walk(10 + episode))

    def versions(self):
        return {"walks": "1"}


class Walker:
    def __init__(self, *sideways):
        self.details, self.sideways = {"checkpoint": "walker"}, iter(sideways)

    def begin_episode(self, instruction):
        self.action = [1, next(self.sideways), 0, 0, 0, 0, 0]

    def query(self, images, channels, step):
        return np.tile(self.action, (8, 1))


@pytest.fixture
def plan(tmp_path):
    return Plan(EvalOptions(benchmark="walks", out=str(tmp_path)), Walks(), (0,), episodes_per_task=3, max_steps=11)


def results(folder):
    lines = (folder / "episodes.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines], json.loads((folder / "summary.json").read_text())


def test_episodes_end_at_success_or_at_the_limit_within_a_chunk(plan, tmp_path):
    evaluate(plan, Walker(0, 0, 0), "direct")
    episodes, summary = results(tmp_path)
    assert [(each["success"], each["steps"]) for each in episodes] == [(True, 10), (True, 11), (False, 11)]
    assert (summary["complete"], summary["successes"], summary["success_rate"]) == (True, 2, 2 / 3)
    report = (tmp_path / "report.html").read_text()
    assert ("2 of 3 solved" in report, "&lt;script&gt;walk" in report, "<script>" in report) == (True, True, False)
    with av.open(tmp_path / episodes[0]["video"]) as video:
        reds = [frame.to_ndarray(format="rgb24")[..., 0].mean() for frame in video.decode()]
    assert reds == pytest.approx([0] * 8 + [160] * 2, abs=4)


def test_the_hash_sees_the_smallest_change_of_an_action(plan, tmp_path):
    evaluate(replace(plan, max_steps=5), Walker(0, 0, 1e-300), "direct")
    first, same, other = (each["trajectory_sha256"] for each in results(tmp_path)[0])
    assert first == same != other


def test_an_error_keeps_finished_episodes_and_is_no_failed_task(plan, tmp_path):
    with pytest.raises(InputError, match="NaN"):
        evaluate(plan, Walker(0, np.nan), "direct")
    episodes, summary = results(tmp_path)
    assert (len(episodes), summary["complete"], summary["success_rate"]) == (1, False, 1)
    with pytest.raises(InputError, match="already holds results"):
        evaluate(plan, Walker(0, 0, 0), "direct")
    assert results(tmp_path) == (episodes, summary)


def test_two_runs_cannot_share_a_folder_but_one_without_results_frees_it(plan, tmp_path):
    with ResultsFolder(plan, "direct"), pytest.raises(InputError, match="Another run"):
        evaluate(plan, Walker(0, 0, 0), "direct")
    evaluate(plan, Walker(0, 0, 0), "direct")
    assert results(tmp_path)[1]["complete"]


def test_defaults_are_the_papers_protocol():
    plan = Plan.of(EvalOptions(benchmark="libero_10", out="out"))
    assert (plan.episode_count, plan.max_steps, plan.options.seed) == (500, 520, 7)
    assert Plan.of(EvalOptions(benchmark="libero_90", out="out", tasks="89, 3,3")).tasks == (89, 3)
