"""A dataset's figures as a page that needs no other file, and as text."""

import base64
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from anchor_align_ros.errors import InputError
from anchor_align_ros.observation.pixels import resize_square
from training.episodes import Episode
from training.files import printable
from training.inspection.dataset import Survey
from training.pages import rendered_page

MAX_PREVIEWS = 48
_PREVIEW_FRAMES, _PREVIEW_PX, _PREVIEW_QUALITY = 8, 112, 75
_BINS, _PLOT_POINTS, _MAX_CHANNELS = 40, 150, 32
_MAX_LINES = 10


def write_page(path: Path, survey: Survey, report: dict[str, Any]) -> None:
    """Outliers are shown first, and the others are spread evenly over the dataset."""
    reasons = {outlier["episode"]: outlier["reasons"] for outlier in report["outliers"]}
    shown = list(reasons)[: MAX_PREVIEWS // 2]
    others = [index for index in survey.episodes if index not in shown]
    shown += [others[each] for each in _spread(len(others), MAX_PREVIEWS - len(shown))]
    action = report["action"]
    previews = [
        {
            "index": index,
            "episode": survey.episodes[index],
            "reasons": reasons.get(index, []),
            "film": _film(survey.dataset[index]),
            "curves": _curves(survey.episodes[index].actions, action),
        }
        for index in shown
    ]
    histograms = {"action": _histograms(survey.rows("actions")), "state": _histograms(survey.rows("states"))}
    values = {"report": report, "previews": previews, "shown": set(shown), "histograms": histograms}
    text = rendered_page(Path(__file__).with_name("dataset_report.html"), values)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", errors="replace")


def _spread(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def _film(episode: Episode) -> str | None:
    """A row for each camera, as a JPEG in base 64."""
    steps = _spread(len(episode), _PREVIEW_FRAMES)
    try:
        rows = [
            np.hstack([resize_square(frames[step], _PREVIEW_PX) for step in steps])
            for frames in episode.images.values()
        ]
    except InputError:
        return None
    if not rows:
        return None
    jpeg = cv2.imencode(".jpg", np.vstack(rows)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, _PREVIEW_QUALITY])[1]
    return base64.b64encode(jpeg.tobytes()).decode()


def _curves(actions: np.ndarray, action: dict[str, Any]) -> list[str]:
    """SVG points in a 100 by 100 box, on the whole dataset's scale. A long episode keeps each stretch's extremes."""
    low, high = np.array(action["min"]), np.array(action["max"])
    heights = 100 - 100 * np.divide(actions - low, high - low, out=np.full(actions.shape, 0.5), where=high > low)
    if len(heights) > _PLOT_POINTS:
        stretches = np.array_split(heights, _PLOT_POINTS // 2)
        heights = np.array([extreme(stretch, axis=0) for stretch in stretches for extreme in (np.min, np.max)])
    times = np.linspace(0, 100, len(heights))
    return [
        " ".join(f"{x:.1f},{y:.0f}" for x, y in zip(times, column, strict=True)) for column in heights.T[:_MAX_CHANNELS]
    ]


def _histograms(rows: np.ndarray) -> list[list[float]]:
    """Bar heights from 0 to 1. They are square roots, so that rare values show."""
    counts = [np.histogram(column.astype(np.float64), _BINS)[0] for column in rows.T[:_MAX_CHANNELS]]
    return [np.sqrt(each / each.max()).round(2).tolist() for each in counts]


def format_dataset(report: dict[str, Any]) -> str:
    def listed(counts: dict[str, Any]) -> str:
        return ", ".join(f"{name} {count}" for name, count in counts.items())

    lines = [f"{report['name']}: {report['episodes']} episodes ({listed(report['splits'])}), {report['steps']} steps"]
    if profile := report["profile"]:
        lines.append("profile     {name}: {action_source} {action_space} at {rate_hz:g} Hz".format(**profile))
    lines.append(f"cameras     {listed(report['cameras']) or 'none'}")
    lines.append(f"tasks       {len(report['instructions'])}, such as: {next(iter(report['instructions']))[:80]}")
    lines.append(f"directions  {listed(report['directions'] or {}) or 'unknown without a profile that gives the tool'}")
    outliers = [
        f"episode {each['episode']} ({each['source']}): {' '.join(each['reasons'])}" for each in report["outliers"]
    ]
    for level, findings in (("outlier", outliers), ("warning", report["warnings"]), ("failed", report["failures"])):
        lines += [f"{level}: {finding}" for finding in findings[:_MAX_LINES]]
        lines += [f"{level}: And {len(findings) - _MAX_LINES} more."] * (len(findings) > _MAX_LINES)
    return "\n".join(map(printable, lines))
