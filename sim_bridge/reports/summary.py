"""The figures of summary.json."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import NormalDist, fmean, stdev
from typing import Any

from sim_bridge.benchmark import Benchmark
from sim_bridge.options import Plan
from sim_bridge.reports.paper import CALVIN_LENGTH, papers_rate, verdict

Z_95 = NormalDist().inv_cdf(0.975)

Records = Sequence[Mapping[str, Any]]


def wilson_interval(successes: float, count: int) -> tuple[float, float]:
    centre = (successes + Z_95**2 / 2) / (count + Z_95**2)
    half = Z_95 * (successes * (count - successes) / count + Z_95**2 / 4) ** 0.5 / (count + Z_95**2)
    return max(centre - half, 0), min(centre + half, 1)


def _score(benchmark: Benchmark, records: Records, solved_at_least: int | None = None) -> dict[str, Any]:
    """Without an episode there is no rate, and so never one of 0. A scene that seeds repeat is only one sample."""
    count = len(records)
    successes = sum(
        each["solved_instructions"] >= solved_at_least if solved_at_least else each["success"] for each in records
    )
    samples = len({(each["task"], each["episode"]) for each in records}) if benchmark.has_stored_scenes else count
    return {
        "episodes": count,
        "successes": successes,
        "success_rate": successes / count if count else None,
        "interval_95": list(wilson_interval(successes * samples / count, samples)) if count else None,
    }


def grouped(records: Records, key: str) -> dict[Any, list[Mapping[str, Any]]]:
    groups: dict[Any, list[Mapping[str, Any]]] = {}
    for record in records:
        if record.get(key) is not None:
            groups.setdefault(record[key], []).append(record)
    return groups


def summarise(plan: Plan, episodes: Records, errors: Records, missing: Records) -> dict[str, Any]:
    benchmark, planned = plan.benchmark, len(plan.jobs)
    is_whole = (len(plan.tasks), plan.max_steps) == (benchmark.task_count, benchmark.max_steps)
    is_whole &= len(episodes) + len(missing) == planned

    def judged(score: dict[str, Any], part: str | None, is_missing_some: bool) -> dict[str, Any]:
        papers = papers_rate(plan.options.benchmark, part)
        finding = None
        if papers is not None and score["episodes"]:
            finding = verdict(score["interval_95"], papers) if is_whole and not is_missing_some else "not comparable"
        return score | {"paper": papers, "verdict": finding}

    by_category, lacking = grouped(episodes, "category"), Counter(each["category"] for each in missing)
    by_seed = {seed: _score(benchmark, each) for seed, each in grouped(episodes, "seed").items()}
    rates = [score["success_rate"] for score in by_seed.values()]
    summary = {
        "complete": len(episodes) == planned,
        "planned_episodes": planned,
        **judged(_score(benchmark, episodes), None, bool(missing)),
        "by_seed": [{"seed": seed} | score for seed, score in by_seed.items()],
        "over_seeds": {"mean": fmean(rates), "deviation": stdev(rates)} if len(rates) > 1 else None,
        "categories": [
            {"category": name, "missing": lacking[name]}
            | judged(_score(benchmark, by_category.get(name, [])), name, name in lacking)
            for name in sorted({*by_category, *lacking} - {None})
        ],
        "tasks": [
            {"task": task, "instruction": " | ".join(grouped(each, "instruction")), **_score(benchmark, each)}
            for task, each in grouped(episodes, "task").items()
        ],
        "chains": None,
        "errors": list(errors),
        "missing": [{"cause": cause, "episodes": len(each)} for cause, each in grouped(missing, "cause").items()],
    }
    if benchmark.chain_length > 1 and episodes:
        lengths, longest = [each["solved_instructions"] for each in episodes], benchmark.chain_length
        names = {count: f"{count}/{longest}" for count in range(1, longest + 1)}
        summary["chains"] = {
            "in_a_row": [
                {"tasks": name} | judged(_score(benchmark, episodes, count), name, bool(missing))
                for count, name in names.items()
            ],
            "mean_length": fmean(lengths),
            "length_margin_95": Z_95 * stdev(lengths) / len(lengths) ** 0.5 if len(lengths) > 1 else None,
            "paper_length": CALVIN_LENGTH,
        }
    return summary


def headline(summary: Mapping[str, Any]) -> str:
    line = f"{summary['benchmark']}: {summary['successes']} of {summary['episodes']} episodes solved"
    if summary["episodes"]:
        low, high = summary["interval_95"]
        line += f" ({summary['success_rate']:.1%}, 95% interval {low:.1%} to {high:.1%})"
    if summary["chains"]:
        line += f", {summary['chains']['mean_length']:.2f} tasks in a row"
    if missing := sum(each["episodes"] for each in summary["missing"]):
        line += f"; {missing} could not run"
    return f"{line}."
