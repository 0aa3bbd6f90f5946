"""An evaluation's folder: episodes.jsonl, summary.json, report.html and a video for each episode."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import jinja2

from anchor_align_ros.episode_log import FORMAT_VERSION, EpisodeLog
from anchor_align_ros.errors import InputError
from sim_bridge.options import Plan
from sim_bridge.video import Frames, write_video

_TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)


@dataclass(frozen=True)
class Rollout:
    instruction: str
    environment_seed: int
    success: bool
    steps: int
    trajectory_sha256: str
    frames: Frames
    fault: str | None


def check_unused(out: str) -> Path:
    folder = Path(os.path.expanduser(out))
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the results.")
    for path in (folder / "episodes.jsonl", folder / "summary.json", folder / "report.html"):
        if path.exists() and path.stat().st_size:
            raise InputError(f"{path} already holds results. Name another folder, or remove them.")
    return folder


class ResultsFolder:
    """Whenever the run stops, the folder holds every finished episode and a summary that says so."""

    def __init__(self, plan: Plan, via: str):
        self._plan, self._via = plan, via
        self._folder = check_unused(plan.options.out)
        self._episodes: list[dict[str, Any]] = []

    def __enter__(self) -> Self:
        (self._folder / "videos").mkdir(parents=True, exist_ok=True)
        self._log = EpisodeLog(self._folder)
        return self

    def __exit__(self, *_: object) -> None:
        self._log.close()

    def add(self, task: int, episode: int, rollout: Rollout, policy: Mapping[str, str]) -> None:
        video = f"videos/task{task:02d}_episode{episode:02d}.mp4"
        with _replacing(self._folder / video) as draft:
            write_video(draft, rollout.frames, rollout.steps, self._plan.profile.rate_hz)
        record = {
            "task": task,
            "episode": episode,
            "seed": self._plan.options.seed,
            "environment_seed": rollout.environment_seed,
            "instruction": rollout.instruction,
            "success": rollout.success,
            "steps": rollout.steps,
            "trajectory_sha256": rollout.trajectory_sha256,
            "fault": rollout.fault,
            "video": video,
        }
        self._log.add(record)
        self._episodes.append(record)

        summary = self._summary(policy)
        report = _TEMPLATES.get_template("report.html").render(summary=summary, episodes=self._episodes)
        for name, text in (("summary.json", json.dumps(summary, indent=2) + "\n"), ("report.html", report)):
            with _replacing(self._folder / name) as draft:
                draft.write_text(text, encoding="utf-8")

    def headline(self) -> str:
        score = _score(self._episodes)
        return (
            f"{self._plan.options.benchmark}: {score['successes']} of {score['episodes']} episodes solved "
            f"({score['success_rate']:.1%}). Results are in {self._folder}"
        )

    @cached_property
    def _versions(self) -> dict[str, str]:
        return {"anchor_align_ros": version("anchor_align_ros")} | self._plan.benchmark.versions()

    def _summary(self, policy: Mapping[str, str]) -> dict[str, Any]:
        by_task: dict[int, list[dict[str, Any]]] = {}
        for record in self._episodes:
            by_task.setdefault(record["task"], []).append(record)
        return {
            "format_version": FORMAT_VERSION,
            "benchmark": self._plan.options.benchmark,
            "complete": len(self._episodes) == self._plan.episode_count,
            "planned_episodes": self._plan.episode_count,
            **_score(self._episodes),
            "tasks": [
                {"task": task, "instruction": records[0]["instruction"], **_score(records)}
                for task, records in by_task.items()
            ],
            "seed": self._plan.options.seed,
            "max_steps": self._plan.max_steps,
            "profile": self._plan.profile.name,
            "latency_ms": self._plan.options.latency_ms,
            "via": self._via,
            "policy": dict(policy),
            "versions": self._versions,
        }


def _score(records: list[dict[str, Any]]) -> dict[str, Any]:
    successes = sum(record["success"] for record in records)
    return {"episodes": len(records), "successes": successes, "success_rate": successes / len(records)}


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write to, which takes `path`'s place only when it is whole."""
    draft = path.with_name(f".{path.name}.part")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
