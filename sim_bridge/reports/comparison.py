"""Whether two sets of episodes or robot trials differ."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from scipy import stats

from anchor_align_ros.episode_log import read_episodes
from anchor_align_ros.errors import InputError
from sim_bridge.files import SETTINGS_FILE, read_versioned
from sim_bridge.reports.summary import Z_95, grouped, wilson_interval

Record = Mapping[str, Any]


def compare(first: Path, second: Path, is_paired: bool) -> dict[str, Any]:
    (ours, our_settings), (theirs, their_settings) = _read(first), _read(second)
    names = [settings.get("benchmark", "robot trials") for settings in (our_settings, their_settings)]
    if is_paired and names[0] != names[1]:
        raise InputError(f"{first} holds {names[0]} and {second} {names[1]}, so no episodes pair up. Add --unpaired.")
    if not is_paired and any(len(each.get("seeds", ())) > 1 for each in (our_settings, their_settings)):
        raise InputError(
            "Seeds may repeat a scene, which an unpaired test would count twice. Compare runs of one seed."
        )
    shared = [key for key in ours if key in theirs]
    if is_paired and not shared:
        raise InputError(f"{first} and {second} share no episode. Run both with the same seeds, or add --unpaired.")
    a, b = ([each[key] for key in (shared if is_paired else each)] for each in (ours, theirs))
    parts = {"all": (a, b)}
    a_by_category, b_by_category = grouped(a, "category"), grouped(b, "category")
    parts |= {name: (a_by_category[name], b_by_category[name]) for name in sorted(a_by_category.keys() & b_by_category)}
    test = _paired if is_paired else _unpaired
    report = {
        "format_version": 1,
        "a": str(first),
        "b": str(second),
        "test": "an exact paired test" if is_paired else "Fisher's exact test",
        "left_out": len(ours) + len(theirs) - len(a) - len(b),
        "other_settings": [
            key for key in ("protocol", "max_steps", "versions") if our_settings.get(key) != their_settings.get(key)
        ],
        "rows": [{"part": name, **_rates(*pair), **test(*pair)} for name, pair in parts.items()],
    }
    if is_paired and any(each.get("solved_instructions", 0) > each["success"] for each in (*a, *b)):
        report["chain_length"] = _lengths(a, b)
    return report


def _read(folder: Path) -> tuple[dict[tuple, Record], dict[str, Any]]:
    """Episodes by their scene. The nth trial of an instruction is taken to have the scene of the other's nth."""
    folder = folder.parent if folder.name == "episodes.jsonl" else folder
    if not (records := [each for each in read_episodes(folder) if not each.get("dry_run")]):
        raise InputError(f"{folder} holds no episodes or trials. Name the --out folder of `eval` or `run`.")
    if (folder / SETTINGS_FILE).exists():
        by_scene = {(each["seed"], each["task"], each["episode"]): each for each in records}
        return {**by_scene}, read_versioned(folder / SETTINGS_FILE)
    trials = grouped(records, "instruction").items()
    return {(text, count): trial for text, alike in trials for count, trial in enumerate(alike)}, {}


def _solved(records: Sequence[Record]) -> tuple[int, int]:
    return sum(each["success"] for each in records), len(records)


def _rates(a: Sequence[Record], b: Sequence[Record]) -> dict[str, Any]:
    (a_solved, a_count), (b_solved, b_count) = _solved(a), _solved(b)
    counts = {"a_successes": a_solved, "a_episodes": a_count, "b_successes": b_solved, "b_episodes": b_count}
    return counts | {"difference": b_solved / b_count - a_solved / a_count}


def _paired(a: Sequence[Record], b: Sequence[Record]) -> dict[str, Any]:
    """Seeds may repeat a scene, so each scene counts once, with the sum of its pairs' differences.

    The test tries every choice of their signs, and the interval adds a lost and a won scene. With one seed, these are
    McNemar's exact test and Bonett and Price's interval.
    """
    by_scene: dict[tuple[int, int], list[int]] = {}
    for ours, theirs in zip(a, b, strict=True):
        by_scene.setdefault((ours["task"], ours["episode"]), []).append(theirs["success"] - ours["success"])
    sums = [sum(gains) for gains in by_scene.values()]
    chances = np.ones(1)  # of each total, from the lowest to the highest
    for size in filter(None, map(abs, sums)):
        chances = (np.pad(chances, (0, 2 * size)) + np.pad(chances, (2 * size, 0))) / 2
    p_value = chances[np.abs(np.arange(len(chances)) - len(chances) // 2) >= abs(sum(sums))].sum()
    means = np.array([*map(fmean, by_scene.values()), -1, 1])
    interval = (means.mean() + np.array([-1, 1]) * Z_95 * means.std() / len(means) ** 0.5).clip(-1, 1)
    return {"interval_95": interval.tolist(), "p_value": min(float(p_value), 1)}


def _unpaired(a: Sequence[Record], b: Sequence[Record]) -> dict[str, Any]:
    """The interval is Newcombe's."""
    counts = _solved(a), _solved(b)
    (a_rate, a_low, a_high), (b_rate, b_low, b_high) = ((k / n, *wilson_interval(k, n)) for k, n in counts)
    below, above = math.hypot(b_rate - b_low, a_high - a_rate), math.hypot(b_high - b_rate, a_rate - a_low)
    p_value = stats.fisher_exact([[k, n - k] for k, n in counts]).pvalue
    return {"interval_95": [b_rate - a_rate - below, b_rate - a_rate + above], "p_value": float(p_value)}


def _lengths(a: Sequence[Record], b: Sequence[Record]) -> dict[str, float]:
    gains = [theirs["solved_instructions"] - ours["solved_instructions"] for ours, theirs in zip(a, b, strict=True)]
    return {"difference": fmean(gains), "p_value": float(stats.wilcoxon(gains).pvalue) if any(gains) else 1.0}


def format_comparison(report: Mapping[str, Any]) -> str:
    lines = [
        f"A is {report['a']}, and B is {report['b']}.",
        f"{'':<12}{'A':>11}{'B':>11}{'B - A':>8}{'95% interval':>18}{'p':>9}",
    ]
    for row in report["rows"]:
        a, b = (f"{row[f'{side}_successes']}/{row[f'{side}_episodes']}" for side in "ab")
        interval = " to ".join(f"{100 * bound:+.1f}" for bound in row["interval_95"])
        lines.append(
            f"{row['part']:<12}{a:>11}{b:>11}{100 * row['difference']:>+8.1f}{interval:>18}{row['p_value']:>9.2g}"
        )
    whole = report["rows"][0]
    finding = (
        f"B is {'better' if whole['difference'] > 0 else 'worse'}" if whole["p_value"] < 0.05 else "No difference shows"
    )
    lines.append(f"{finding} at the 5% level, by {report['test']}. Rates differ in points.")
    if length := report.get("chain_length"):
        lines.append(
            f"B's chains are {length['difference']:+.2f} tasks longer (Wilcoxon's p = {length['p_value']:.2g})."
        )
    if report["left_out"]:
        lines.append(f"{report['left_out']} episodes have no partner, and are left out.")
    if report["other_settings"]:
        lines.append(f"warning: The two runs differ in {', '.join(report['other_settings'])} too.")
    return "\n".join(lines)
