"""Shows how far an evaluation is: a live bar on a terminal, and a line for each episode."""

import time
from collections.abc import Mapping
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from sim_bridge.jobs import Job
from sim_bridge.options import Plan

_LOG_PERIOD_S = 15
_ESTIMATE_PERIOD_S = 3600  # rich's default is shorter than one episode on a CPU


class EvalProgress:
    def __init__(self, plan: Plan, left: int):
        self._plan, self._ended, self._logged_s = plan, len(plan.jobs) - left, 0.0
        self._console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._bar = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}"),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            speed_estimate_period=_ESTIMATE_PERIOD_S,
            disable=not self._console.is_terminal,
        )
        self._episodes = self._bar.add_task("starting", total=len(plan.jobs), completed=self._ended)
        if self._ended:
            self._console.print(f"{self._ended} of {len(plan.jobs)} episodes are done already.")

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def show_step(self, job: Job, step: int) -> None:
        self._bar.update(self._episodes, description=f"{self._name(job)}: step {step}")
        if not self._console.is_terminal and time.monotonic() - self._logged_s > _LOG_PERIOD_S:
            self.note(job, f"step {step}")

    def end_episode(self, job: Job, rollout: Mapping[str, Any]) -> None:
        outcome, length = "solved" if rollout["success"] else "not solved", self._plan.benchmark.chain_length
        if length > 1:
            outcome = f"solved {rollout['solved_instructions']} of {length}"
        fault = f". {rollout['fault']}" if rollout["fault"] else ""
        self.skip_episode(job, f"{outcome} after {rollout['steps']} steps{fault}")

    def skip_episode(self, job: Job, news: str) -> None:
        self._ended += 1
        self._bar.advance(self._episodes)
        self.note(job, news)

    def note(self, job: Job, news: str) -> None:
        self._console.print(f"[{self._ended}/{len(self._plan.jobs)}] {self._name(job)}: {news}")
        self._logged_s = time.monotonic()

    def _name(self, job: Job) -> str:
        return f"task {job.task}, episode {job.episode}" + (f", seed {job.seed}" if len(self._plan.seeds) > 1 else "")
