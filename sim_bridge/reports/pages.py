"""report.html and the tables, for one evaluation or several."""

import base64
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import jinja2

from anchor_align_ros.episode_log import read_episodes
from anchor_align_ros.errors import InputError
from sim_bridge.files import SUMMARY_FILE, read_versioned, write_text
from sim_bridge.reports.summary import grouped, headline
from sim_bridge.reports.tables import HEADINGS, as_csv, as_latex, as_markdown, detail_rows, main_rows

_TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
_MOST_VIDEOS, _RADAR_AXES = 12, range(3, 26)


def write_reports(out: Path, folders: Sequence[Path]) -> None:
    for folder in folders:
        if not (folder / SUMMARY_FILE).exists():
            raise InputError(f"{folder} has no {SUMMARY_FILE}. Name folders that `anchor-align eval` wrote.")
    summaries = [read_versioned(folder / SUMMARY_FILE) for folder in folders]
    names = Counter(each["benchmark"] for each in summaries)
    for folder, each in zip(folders, summaries, strict=True):
        notes = [str(folder)] * (names[each["benchmark"]] > 1) + ["paper's protocol"] * (each["protocol"] == "paper")
        each["label"] = each["benchmark"] + (f" ({', '.join(notes)})" if notes else "")
    main, details = ([row for each in summaries for row in rows(each)] for rows in (main_rows, detail_rows))
    page = _TEMPLATES.get_template("report.html").render(
        summaries=summaries,
        headlines=map(headline, summaries),
        headings=HEADINGS,
        main=main,
        details=details,
        radar=_radar(summaries),
        failures=_failures(folders),
    )
    out.mkdir(parents=True, exist_ok=True)
    write_text(out / "report.html", page)
    write_text(out / "table.md", as_markdown(main))
    write_text(out / "table.tex", as_latex(main))
    write_text(out / "table.csv", as_csv(main + details))


def _radar(summaries: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Its axes are the benchmarks and their categories, or else one benchmark's chain lengths or tasks."""
    scores: list[tuple[str, Mapping[str, Any]]] = []
    for each in summaries:
        scores += [(part["category"], part) for part in each["categories"]] or [(each["label"], each)]
    if len(scores) > max(_RADAR_AXES):
        scores = [(each["label"], each) for each in summaries]
    if len(scores) == 1 and summaries[0]["chains"]:
        scores = [(part["tasks"], part) for part in summaries[0]["chains"]["in_a_row"]]
    elif len(scores) == 1:
        scores = [(f"task {part['task']}", part) for part in summaries[0]["tasks"]]
    scores = [(name, score) for name, score in scores if score["episodes"]]
    if len(scores) not in _RADAR_AXES:
        return []
    angles = [2 * math.pi * index / len(scores) for index in range(len(scores))]
    return [
        {
            "name": name,
            "x": math.sin(angle),
            "y": -math.cos(angle),
            "ours": score["success_rate"],
            "paper": score.get("paper"),
        }
        for (name, score), angle in zip(scores, angles, strict=True)
    ]


def _failures(folders: Sequence[Path]) -> list[dict[str, Any]]:
    """Task by task in turns, each with its video inside the page."""
    by_task: list[Any] = []
    for folder in folders:
        failed = [
            each | {"path": folder / "videos" / Path(each["video"]).name}
            for each in read_episodes(folder)
            if not each["success"]
        ]
        failed.sort(key=lambda each: (each["task"], each["seed"], each["episode"]))
        by_task += grouped(failed, "task").values()
    in_turns = (each for each in chain(*zip_longest(*by_task)) if each and each["path"].exists())
    return [
        {**each, "mp4": base64.b64encode(each["path"].read_bytes()).decode()} for each in islice(in_turns, _MOST_VIDEOS)
    ]
