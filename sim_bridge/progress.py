"""Shows how far an evaluation is: live bars on a terminal, plain lines in a log."""

import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from sim_bridge.options import Plan

_LOG_PERIOD_S = 15
_ESTIMATE_PERIOD_S = 3600  # rich's default is shorter than one episode on a CPU


class EvalProgress:
    def __init__(self, plan: Plan):
        self._plan = plan
        self._console = Console(highlight=False, markup=False, soft_wrap=True)
        self._bars = Progress(
            "{task.description}",
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            speed_estimate_period=_ESTIMATE_PERIOD_S,
            disable=not self._console.is_terminal,
        )
        self._episodes = self._bars.add_task("episodes", total=plan.episode_count)
        self._steps = self._bars.add_task("steps", total=plan.max_steps)
        self._begun, self._label, self._logged_s = 0, "", 0.0

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bars.stop()

    def begin_episode(self, task: int, episode: int) -> None:
        self._begun += 1
        self._label = f"[{self._begun}/{self._plan.episode_count}] task {task}, episode {episode}"
        self._bars.reset(self._steps)

    def show_step(self, step: int) -> None:
        self._bars.update(self._steps, completed=step)
        if not self._console.is_terminal and time.monotonic() - self._logged_s > _LOG_PERIOD_S:
            self._log(f"step {step} of at most {self._plan.max_steps}")

    def end_episode(self, success: bool, steps: int, fault: str | None) -> None:
        self._bars.advance(self._episodes)
        self._log(f"{'solved' if success else 'not solved'} after {steps} steps" + (f". {fault}" if fault else ""))

    def _log(self, news: str) -> None:
        self._console.print(f"{self._label}: {news}")
        self._logged_s = time.monotonic()
