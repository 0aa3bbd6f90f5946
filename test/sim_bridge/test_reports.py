"""Figures, verdicts, tables and comparisons."""

import json

import pytest
from scipy import stats

from anchor_align_ros.errors import InputError
from sim_bridge.options import EvalOptions, Plan
from sim_bridge.reports.comparison import compare, format_comparison
from sim_bridge.reports.summary import summarise, wilson_interval
from sim_bridge.reports.tables import Row, as_latex, as_markdown, main_rows


def summary_of(benchmark, solved_of, **options):
    plan = Plan.of(EvalOptions(benchmark=benchmark, out="-", **options))
    counts, longest = [solved_of(index) for index in range(len(plan.jobs))], plan.benchmark.chain_length
    episodes = [
        job._asdict() | {"instruction": "go", "success": count == longest, "solved_instructions": count}
        for job, count in zip(plan.jobs, counts, strict=True)
    ]
    return {"label": benchmark} | summarise(plan, episodes, [], [])


@pytest.mark.parametrize(("successes", "count"), [(0, 1), (477, 500), (20, 20)])
def test_intervals_are_wilsons(successes, count):
    expected = stats.binomtest(successes, count).proportion_ci(method="wilson")
    assert wilson_interval(successes, count) == pytest.approx(tuple(expected), abs=1e-12)


@pytest.mark.parametrize(
    ("benchmark", "failures", "options", "verdict"),
    [
        ("libero_spatial", 23, {}, "consistent"),  # 95.4% against 98.4%
        ("libero_spatial", 30, {}, "lower"),
        ("libero_spatial_swap", 300, {}, "higher"),
        ("libero_spatial", 0, {"episodes": 1}, "too few episodes"),
        ("libero_spatial", 0, {"tasks": "0-8"}, "not comparable"),
        ("libero_spatial", 0, {"max_steps": 300}, "not comparable"),
        ("libero_90", 0, {"episodes": 1}, None),
    ],
)
def test_a_verdict_respects_the_sample(benchmark, failures, options, verdict):
    assert summary_of(benchmark, lambda index: int(index >= failures), **options)["verdict"] == verdict


def test_a_whole_category_of_plus_gets_a_verdict_although_another_is_missing():
    plan = Plan.of(EvalOptions(benchmark="libero_spatial_plus", out="-"))
    jobs = [job._asdict() | {"instruction": "go", "cause": "No lamps."} for job in plan.jobs]
    episodes = [job | {"category": "robot", "success": index < 207} for index, job in enumerate(jobs[:350])]
    summary = summarise(plan, episodes, [], [job | {"category": "light"} for job in jobs[350:]])
    assert [each["verdict"] for each in (summary, *summary["categories"])] == ["not comparable", None, "consistent"]


def test_seeds_that_repeat_a_scene_add_no_certainty(tmp_path):
    once, thrice = (summary_of("libero_goal", lambda _: 1, seed=seeds)["interval_95"] for seeds in ("7", "7-9"))
    assert once == thrice
    a, b = write_run(tmp_path / "a", "nnnny"), write_run(tmp_path / "b", "yyyyy")
    (alone,) = compare(a, b, is_paired=True)["rows"]
    for log in (a / "episodes.jsonl", b / "episodes.jsonl"):
        log.write_text("\n".join(log.read_text().replace('"seed": 7', f'"seed": {seed}') for seed in range(3)))
    (repeated,) = compare(a, b, is_paired=True)["rows"]
    assert (repeated["a_episodes"], repeated["p_value"], repeated["interval_95"]) == (15, 0.125, alone["interval_95"])


def test_calvins_rows():
    rows = list(main_rows(summary_of("calvin_abc_d", lambda index: [5, 5, 3, 0][index % 4])))
    assert [(row.part, row.success, row.paper) for row in rows[1:]] == [
        ("1/5", "75.0", "99.1"),
        ("2/5", "75.0", "95.8"),
        ("3/5", "75.0", "90.6"),
        ("4/5", "50.0", "84.7"),
        ("5/5", "50.0", "77.9"),
        ("mean length, in tasks", "3.25", "4.5"),
    ]


def test_the_spread_over_seeds_is_a_sample_deviation():
    summary = summary_of("xarm7_tabletop", lambda index: int(index > 0), seed="1,2", episodes=2)
    assert summary["over_seeds"] == pytest.approx({"mean": 0.75, "deviation": 0.125**0.5})


def test_text_stays_text_in_tables():
    rows = [Row("a_b", "5% & x|y\n\\z", "", "1 ± 2", "")]
    assert r"a\_b & 5\% \& x\textbar{}y \textbackslash{}z &  & 1 $\pm$ 2" in as_latex(rows)
    assert r"| a\_b | 5% \& x\|y \\z |" in as_markdown(rows)


def write_run(folder, outcomes, benchmark="libero_goal", **fields):
    folder.mkdir()
    if benchmark:
        (folder / "settings.json").write_text(json.dumps({"format_version": 1, "benchmark": benchmark}))
    common = {"format_version": 1, "task": 0, "seed": 7, "instruction": "go"} | fields
    lines = [json.dumps(common | {"episode": index, "success": each == "y"}) for index, each in enumerate(outcomes)]
    (folder / "episodes.jsonl").write_text("\n".join(lines))
    return folder


@pytest.mark.parametrize("benchmark", ["libero_goal", None])
def test_episodes_and_robot_trials_pair_up(anchor_align, tmp_path, benchmark):
    a = write_run(tmp_path / "a", "y" * 10 + "y" + "n" * 9 + "yy", benchmark)
    b = write_run(tmp_path / "b", "y" * 10 + "n" + "y" * 9, benchmark)
    report = json.loads(anchor_align("compare", a, b, "--json").succeed())
    (row,) = report["rows"]
    assert (row["difference"], row["p_value"]) == pytest.approx((0.4, 2 * 11 / 2**10))
    assert row["interval_95"] == pytest.approx([0.0953, 0.6320], abs=1e-3)
    assert ("B is better" in format_comparison(report), report["left_out"]) == (True, 2)


def test_unpaired_runs_get_fishers_test_and_newcombes_interval(tmp_path):
    a, b = write_run(tmp_path / "a", "y" * 48 + "n" * 32), write_run(tmp_path / "b", "y" * 56 + "n" * 14, "libero_10")
    with pytest.raises(InputError, match="no episodes pair up"):
        compare(a, b, is_paired=True)
    (row,) = compare(a, b, is_paired=False)["rows"]
    assert row["interval_95"] == pytest.approx([0.0524, 0.3339], abs=1e-4)
    assert row["p_value"] == pytest.approx(stats.fisher_exact([[48, 32], [56, 14]]).pvalue)


def test_dry_runs_and_damaged_lines_are_never_compared(tmp_path):
    a, b = write_run(tmp_path / "a", "yn", None), write_run(tmp_path / "b", "yy", None, dry_run=True)
    with pytest.raises(InputError, match="holds no episodes"):
        compare(a, b, is_paired=True)
    (b / "episodes.jsonl").write_text((a / "episodes.jsonl").read_text().replace("false", '"no"'))
    with pytest.raises(InputError, match=r"Line 2 .* no valid 'success'"):
        compare(a, b, is_paired=True)
