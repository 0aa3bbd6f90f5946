"""An evaluation's folder: its settings, each episode and its video, and the reports."""

import os
import time
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np

from anchor_align_ros.durable import replacing
from anchor_align_ros.episode_log import FORMAT_VERSION, EpisodeLog, read_episodes
from anchor_align_ros.errors import InputError
from anchor_align_ros.observation.pixels import encode_jpeg
from anchor_align_ros.recording.rollouts import ROLLOUTS_FOLDER, Rollout, Turn
from anchor_align_ros.robot.profile import Profile
from sim_bridge.files import SETTINGS_FILE, SUMMARY_FILE, read_versioned, write_json
from sim_bridge.jobs import Job
from sim_bridge.options import Plan
from sim_bridge.reports.pages import write_reports
from sim_bridge.reports.summary import headline, summarise
from sim_bridge.simulators.episode import Query
from sim_bridge.video import write_video

_FREE_ON_RESUME = {"checkpoint", "device"}  # the checkpoint may move, because its hash is compared
_REPORT_PERIOD_S = 30
_HOPELESS_ERRORS = 5


def _settings_of(plan: Plan) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "benchmark": plan.options.benchmark,
        "protocol": plan.options.protocol,
        "task_numbers": sorted(plan.tasks),
        "episodes_per_task": plan.episodes_per_task,
        "seeds": sorted(plan.seeds),
        "max_steps": plan.max_steps,
        "profile": plan.profile.name,
        "profile_sha256": plan.profile_sha256,
        "latency_ms": plan.options.latency_ms,
    }


def check_resumable(plan: Plan) -> Path:
    """As far as that is known before the policy and the simulator start."""
    folder = Path(os.path.expanduser(plan.options.out))
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the results.")
    has_episodes = bool(read_episodes(folder))
    if not (folder / SETTINGS_FILE).exists():
        for path in (folder / "episodes.jsonl", folder / SUMMARY_FILE, folder / "report.html"):
            if path.exists() and path.stat().st_size:
                raise InputError(f"{path} already holds results. Name another folder, or remove them.")
    elif has_episodes:
        _check_same(folder, read_versioned(folder / SETTINGS_FILE), _settings_of(plan))
    return folder


def _check_same(folder: Path, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    for key, value in now.items():
        if isinstance(value, dict):
            _check_same(folder, before.get(key, {}), dict.fromkeys(before.get(key, {})) | value)
        elif key not in _FREE_ON_RESUME and before.get(key) != value:
            raise InputError(
                f"{folder} holds results with {key} = {str(before.get(key))[:70]}, and this run has {str(value)[:70]}. "
                "Name another folder."
            )


def _rollout_of(profile: Profile, outcome: Mapping[str, Any], turns: Sequence[tuple[Query, np.ndarray]]) -> Rollout:
    stored = [
        Turn(
            step=query.step,
            instruction=query.instruction,
            jpegs={camera: encode_jpeg(image) for camera, image in query.images.items()},
            readings=[query.channels[name] for name in profile.sensor_channels],
            chunk=chunk.tolist(),
        )
        for query, chunk in turns
    ]
    return Rollout(format_version=1, profile=profile, success=outcome["success"], steps=outcome["steps"], turns=stored)


class ResultsFolder:
    """Whenever the run stops, the folder holds every finished episode."""

    def __init__(self, plan: Plan, via: str):
        self._plan, self._via, self._folder = plan, via, check_resumable(plan)
        self._settings: dict[str, Any] = {}
        self._errors: list[dict[str, Any]] = []
        self._missing: list[dict[str, Any]] = []
        self._reported_s = time.monotonic()

    def __enter__(self) -> Self:
        (self._folder / "videos").mkdir(parents=True, exist_ok=True)
        self._log = EpisodeLog(self._folder)
        self._episodes = {
            Job(each["task"], each["seed"], each["episode"]): each for each in read_episodes(self._folder)
        }
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self.has_begun:
                self._report()
        finally:
            self._log.close()

    def __contains__(self, job: Job) -> bool:
        return job in self._episodes

    @property
    def has_begun(self) -> bool:
        return bool(self._settings)

    @property
    def is_hopeless(self) -> bool:
        """Several tasks have ended in errors, and none has ever run. One broken task must not hold up the rest."""
        tasks = {each["task"] for each in self._errors}
        return (
            not self._episodes
            and len(self._errors) >= _HOPELESS_ERRORS
            and len(tasks) >= min(len(self._plan.tasks), _HOPELESS_ERRORS)
        )

    def begin(self, policy: Mapping[str, str], versions: Mapping[str, str]) -> None:
        """For each worker, since those of a cluster may differ."""
        all_versions = {"anchor_align_ros": version("anchor_align_ros"), **versions}
        settings = _settings_of(self._plan) | {"policy": dict(policy), "versions": all_versions}
        if self._episodes or self.has_begun:
            _check_same(self._folder, read_versioned(self._folder / SETTINGS_FILE), settings)
        else:
            write_json(self._folder / SETTINGS_FILE, settings)
        self._settings = settings

    def add(self, job: Job, rollout: Mapping[str, Any], turns: Sequence[tuple[Query, np.ndarray]]) -> None:
        name = f"task{job.task:02d}_episode{job.episode:02d}_seed{job.seed}"
        if self._plan.options.save_rollouts and turns:
            _rollout_of(self._plan.profile, rollout, turns).write(self._folder / ROLLOUTS_FOLDER / f"{name}.json")
        video, frames = f"videos/{name}.mp4", {query.step: query.images for query, _ in turns}
        with replacing(self._folder / video) as draft:
            write_video(draft, frames, rollout["steps"], self._plan.profile.rate_hz)
        record = {**job._asdict(), "environment_seed": self._plan.environment_seed(job), **rollout, "video": video}
        self._log.add(record)
        self._episodes[job] = record
        if time.monotonic() - self._reported_s > _REPORT_PERIOD_S:
            self._report()

    def add_error(self, job: Job, cause: str) -> None:
        self._errors.append(job._asdict() | {"cause": cause})

    def add_missing(self, job: Job, cause: str, category: str | None) -> None:
        self._missing.append(job._asdict() | {"cause": cause, "category": category})

    def summary(self) -> dict[str, Any]:
        episodes = [self._episodes[job] for job in sorted(self._plan.jobs) if job in self._episodes]
        return self._settings | {"via": self._via} | summarise(self._plan, episodes, self._errors, self._missing)

    def headline(self) -> str:
        return f"{headline(self.summary())} Results are in {self._folder}"

    def _report(self) -> None:
        write_json(self._folder / SUMMARY_FILE, self.summary())
        write_reports(self._folder, [self._folder])
        self._reported_s = time.monotonic()
