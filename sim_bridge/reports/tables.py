"""The same rows as Markdown, CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

HEADINGS = ("Benchmark", "Part", "Episodes", "Success (%)", "95% interval", "Paper (%)", "Verdict")
_MOST_TASK_ROWS = 100  # past that, tasks are played once each, and their rates say nothing
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"} | {each: f"\\{each}" for each in "&%$#_{}"}


class Row(NamedTuple):
    benchmark: str
    part: str
    episodes: str
    success: str
    interval: str
    paper: str = ""
    verdict: str = ""


def _row(summary: Mapping[str, Any], part: str, score: Mapping[str, Any]) -> Row:
    count = f"{score['episodes']}" + (f" ({score['missing']} missing)" if score.get("missing") else "")
    paper = "" if score.get("paper") is None else f"{100 * score['paper']:.1f}"
    if not score["episodes"]:
        return Row(summary["label"], part, count, "missing", "", paper)
    rate, low, high = (f"{100 * each:.1f}" for each in (score["success_rate"], *score["interval_95"]))
    return Row(summary["label"], part, count, rate, f"{low} to {high}", paper, score.get("verdict") or "")


def main_rows(summary: Mapping[str, Any]) -> Iterator[Row]:
    name, count = summary["label"], str(summary["episodes"])
    whole = "all" if summary["complete"] else f"incomplete, of {summary['planned_episodes']}"
    yield _row(summary, whole, {**summary, "missing": sum(each["episodes"] for each in summary["missing"])})
    if spread := summary["over_seeds"]:
        mean = f"{100 * spread['mean']:.1f} ± {100 * spread['deviation']:.1f}"
        yield Row(name, f"mean over {len(summary['by_seed'])} seeds", count, mean, "")
    for category in summary["categories"]:
        yield _row(summary, category["category"], category)
    if chains := summary["chains"]:
        yield from (_row(summary, each["tasks"], each) for each in chains["in_a_row"])
        mean, margin = chains["mean_length"], chains["length_margin_95"]
        interval = "" if margin is None else f"{max(mean - margin, 0):.2f} to {min(mean + margin, 5):.2f}"
        yield Row(name, "mean length, in tasks", count, f"{mean:.2f}", interval, str(chains["paper_length"]))


def detail_rows(summary: Mapping[str, Any]) -> Iterator[Row]:
    if summary["over_seeds"]:
        yield from (_row(summary, f"seed {each['seed']}", each) for each in summary["by_seed"])
    if len(summary["tasks"]) <= _MOST_TASK_ROWS:
        yield from (_row(summary, f"task {each['task']}: {each['instruction']}", each) for each in summary["tasks"])


def as_markdown(rows: Sequence[Row]) -> str:
    lines = [
        [re.sub(r"([\\|*_`<>\[\]&])", r"\\\1", " ".join(cell.split())) for cell in row] for row in (HEADINGS, *rows)
    ]
    lines.insert(1, ["---"] * len(HEADINGS))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def as_csv(rows: Sequence[Row]) -> str:
    """No cell begins with an instruction, so a spreadsheet takes none for a formula."""
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([HEADINGS, *rows])
    return text.getvalue()


def as_latex(rows: Sequence[Row]) -> str:
    """It needs the booktabs package."""
    escapes = str.maketrans(_LATEX)
    heading, *body = (
        " & ".join(" ".join(cell.split()).translate(escapes) for cell in row) + r" \\" for row in (HEADINGS, *rows)
    )
    return "\n".join(
        [r"\begin{tabular}{llrrrrl}", r"\toprule", heading, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
    )
