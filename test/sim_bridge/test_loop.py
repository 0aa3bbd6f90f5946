"""The loop, its workers and its results, on a benchmark small enough to reason about."""

import csv
import json
import os
import re
import socket
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import av
import numpy as np
import pytest

from anchor_align_ros.errors import AnchorAlignError, InputError
from anchor_align_ros.robot.profile_files import load_profile
from sim_bridge.benchmark import Benchmark
from sim_bridge.jobs import Job, Jobs
from sim_bridge.loop import evaluate
from sim_bridge.options import EvalOptions, Plan
from sim_bridge.results import ResultsFolder
from sim_bridge.suites import benchmark_names

import walks
from walks import Walker


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(walks.__file__).parent), prepend=os.pathsep)
    (tmp_path / "scripts").mkdir()

    def plan(*scripts, out="out", version="1", **options):
        for script in scripts:
            (tmp_path / "scripts" / script).touch()
        arguments = {"channels": load_profile("libero").state.channels, "scripts": str(tmp_path / "scripts")}
        benchmark = Benchmark("walks:Walks", arguments | {"version": version}, "libero", 2, 3, 50, 11, "walks")
        options = {"benchmark": "walks", "out": str(tmp_path / out), "tasks": "0", "workers": 1} | options
        return Plan.of(EvalOptions(**options), benchmark)

    return plan


def results(plan):
    folder = Path(plan.options.out)
    episodes = [json.loads(line) for line in (folder / "episodes.jsonl").read_text().splitlines()]
    episodes.sort(key=lambda each: (each["task"], each["seed"], each["episode"]))
    return episodes, json.loads((folder / "summary.json").read_text())


def played(plan, walker=None):
    evaluate(plan, walker or Walker())
    return results(plan)


def test_episodes_end_at_success_or_at_the_limit_within_a_chunk(plan, tmp_path):
    episodes, summary = played(plan())
    assert [(each["success"], each["steps"]) for each in episodes] == [(True, 10), (True, 11), (False, 11)]
    assert (summary["complete"], summary["successes"], summary["success_rate"]) == (True, 2, 2 / 3)
    with av.open(tmp_path / "out" / episodes[0]["video"]) as video:
        shown = [(20 * frame.time, frame.to_ndarray(format="rgb24")[:, :32, 0].mean()) for frame in video.decode()]
    np.testing.assert_allclose(shown, [(0, 0), (8, 160), (9, 160)], atol=4, rtol=0)
    assert [round(step) for step, _ in shown] == [0, 8, 9]


def test_report_22_results_carry_their_count_interval_seeds_and_versions(plan):
    _, summary = played(plan(seed="7,21"))
    assert (summary["episodes"], summary["seeds"], summary["versions"]["walks"]) == (6, [7, 21], "1")
    assert summary["interval_95"] == pytest.approx([0.300, 0.903], abs=1e-3)
    assert summary["over_seeds"] == {"mean": 2 / 3, "deviation": 0}
    assert (summary["protocol"], summary["policy"]["checkpoint_sha256"]) == ("standard", "a")


def test_an_instruction_stays_text_in_a_page_that_needs_no_other_file(plan, tmp_path):
    played(plan())
    page = (tmp_path / "out/report.html").read_text()
    assert ("2 of 3 episodes solved" in page, "&lt;script&gt;walk" in page, "<script>" in page) == (True, True, False)
    assert re.findall(r'(?:src|href)="(\w*:?\w*)', page) == ["data:video"]
    with (tmp_path / "out/table.csv").open(newline="") as file:
        assert list(csv.reader(file))[-1][:4] == ["walks", f"task 0: {walks.Walk.instruction}", "3", "66.7"]


def test_the_hash_sees_the_smallest_change_of_an_action(plan):
    (first, same, _), _ = played(plan(max_steps=5))
    (other, *_), _ = played(plan(max_steps=5, out="other"), Walker(1e-300))
    assert first["trajectory_sha256"] == same["trajectory_sha256"] != other["trajectory_sha256"]


def test_workers_share_batches_and_change_no_episode(plan):
    options = {"tasks": "0-1", "episodes": 12, "max_steps": 30}
    assert played(plan(workers=3, **options), walker := Walker())[0] == played(plan(out="alone", **options))[0]
    assert max(walker.batches) > 1


def test_a_rerun_plays_only_what_is_left_even_after_a_cut_line(plan, tmp_path):
    with pytest.raises(InputError, match="NaN"):
        evaluate(plan(), Walker(good_answers=2))
    episodes, summary = results(plan())
    assert (len(episodes), summary["complete"], summary["success_rate"]) == (1, False, 1)
    with (tmp_path / "out/episodes.jsonl").open("a") as log:
        log.write('{"format_version": 1, "ta')
    assert played(plan(), Walker(good_answers=4))[0] == played(plan(out="unbroken"))[0]
    assert played(plan(), Walker(good_answers=0))[1]["complete"]


@pytest.mark.parametrize(
    ("changes", "weights", "cause"),
    [
        ({"seed": 8}, "a", r"seeds = \[7\], and this run has \[8\]"),
        ({"protocol": "paper"}, "a", "protocol = standard"),
        ({"max_steps": 5}, "a", "max_steps = 11"),
        ({"version": "2"}, "a", "walks = 1"),
        ({}, "b", "checkpoint_sha256 = a"),
        ({}, None, "checkpoint_sha256 = a"),
    ],
)
def test_a_rerun_with_other_settings_is_refused(plan, changes, weights, cause):
    before = played(plan())
    with pytest.raises(InputError, match=cause):
        evaluate(plan(**changes), Walker(weights=weights))
    assert results(plan()) == before


def test_a_simulator_that_crashes_or_hangs_is_tried_again(plan, capsys):
    episodes, _ = played(plan("crash-0-a", "hang-1-a", "raise-1-b", simulator_timeout_s=3))
    out = capsys.readouterr().out
    assert all(cause in out for cause in ("signal 9", "did not answer within 3 s", "ValueError: The ground gave way"))
    assert episodes == played(plan(out="unbroken"))[0]


def test_an_episode_that_never_runs_is_an_error_and_no_failed_task(plan):
    with pytest.raises(AnchorAlignError, match=r"1 of the episodes ended in an error.*ground gave way"):
        evaluate(plan("raise-2-a", "raise-2-b", "raise-2-c"), Walker())
    _, summary = results(plan())
    assert (summary["complete"], summary["success_rate"], summary["errors"][0]["episode"]) == (False, 1, 2)
    assert [played(plan())[1][key] for key in ("complete", "errors")] == [True, []]


def test_a_task_that_always_crashes_does_not_hold_up_the_rest(plan):
    with pytest.raises(AnchorAlignError, match="5 of the episodes ended in an error"):
        evaluate(plan("cursed-0", tasks="0,1", episodes=5), Walker())
    assert [each["task"] for each in results(plan())[0]] == [1] * 5
    with pytest.raises(AnchorAlignError, match="Every episode so far"):
        evaluate(plan(episodes=50, out="only that"), Walker())


def test_a_simulator_that_cannot_start_says_why(plan):
    with pytest.raises(AnchorAlignError, match=r"does not start.*No licence"):
        evaluate(plan("broken", workers=2), Walker())


def test_a_category_without_its_assets_is_missing_and_not_zero(plan, tmp_path):
    _, summary = played(plan("lacking-1", tasks="0,1"))
    hills, plains = summary["categories"]
    assert (hills["success_rate"], hills["missing"], plains["success_rate"]) == (None, 3, 2 / 3)
    assert (summary["complete"], summary["missing"]) == (False, [{"cause": "Install the hills.", "episodes": 3}])
    assert "| walks | hills | 0 (3 missing) | missing |" in (tmp_path / "out/table.md").read_text()


def test_two_runs_cannot_share_a_folder_and_robot_trials_are_left_alone(plan, tmp_path):
    with ResultsFolder(plan(), "direct"), pytest.raises(InputError, match="Another run"):
        evaluate(plan(), Walker())
    assert played(plan())[1]["complete"]
    (tmp_path / "out/settings.json").unlink()
    with pytest.raises(InputError, match="already holds results"):
        evaluate(plan(), Walker())


def test_a_worker_keeps_to_its_task_and_shares_only_the_last():
    jobs = Jobs(Job(task, 7, episode) for task in (0, 1) for episode in range(3))
    taken = [jobs.take(None, []), jobs.take(None, [0]), jobs.take(1, [0]), jobs.take(1, [0]), jobs.take(1, [0])]
    assert [(job.task, job.episode) for job in taken] == [(0, 0), (1, 0), (1, 1), (1, 2), (0, 1)]


def test_a_ray_cluster_of_two_nodes_survives_losing_a_worker(plan, tmp_path, monkeypatch, capfd):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Ray probes the network, so it needs `make test`")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    quiet = {"HOME": tmp_path, "RAY_USAGE_STATS_ENABLED": 0, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0}
    for name, value in quiet.items():
        monkeypatch.setenv(name, str(value))
    on_ray = plan("host-1-a", episodes=6, workers=None)
    with ProcessPoolExecutor(1, get_context("spawn")) as apart:  # a process that has held Ray can no longer fork
        apart.submit(walks.evaluate_on_two_nodes, on_ray).result()
    assert "Ray lost the worker" in capfd.readouterr().out
    assert results(on_ray)[0] == played(plan(episodes=6, out="local"))[0]


@pytest.mark.parametrize(
    ("name", "episodes", "max_steps", "last_seed"),
    [
        ("libero_10", 500, 520, 709_049),
        ("libero_goal_swap", 500, 300, 709_049),
        ("libero_object_object", 500, 280, 709_049),
        ("libero_spatial_plus", 2402, 220, 2408),
        ("calvin_abc_d", 1000, 360, 0),
    ],
)
def test_defaults_are_the_papers_protocol(name, episodes, max_steps, last_seed):
    plan = Plan.of(EvalOptions(benchmark=name, out="out"))
    assert (len(plan.jobs), plan.max_steps, plan.environment_seed(plan.jobs[-1])) == (episodes, max_steps, last_seed)


def test_lists_of_tasks_and_benchmarks():
    assert Plan.of(EvalOptions(benchmark="libero_90", out="out", tasks="89, 3,3-5")).tasks == (89, 3, 4, 5)
    row = ["libero_goal", "libero_goal_lan", "libero_goal_object", "libero_goal_swap", "libero_goal_plus"]
    assert benchmark_names("libero_goal_all, libero_goal,calvin_abc_d") == [*row, "calvin_abc_d"]
