"""Times LIBERO episodes, beside a plain loop that plays the very same ones."""

import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from anchor_align_ros.episode_log import read_episodes
from anchor_align_ros.inference.random_checkpoint import small_random_policy
from anchor_align_ros.workers import core_count
from sim_bridge.links import DirectLink
from sim_bridge.loop import evaluate
from sim_bridge.options import EvalOptions, Plan
from sim_bridge.simulators.episode import Query

_PLAIN = "sim_bridge.simulators.plain_libero:PlainLibero"


class _TimedLink(DirectLink):
    """The clock runs from the first query to the last, so it leaves out what a long run pays only once."""

    first_s = last_s = 0.0

    def answer(self, queries: Sequence[Query]) -> list[np.ndarray]:
        if queries:
            self.first_s, self.last_s = self.first_s or time.perf_counter(), time.perf_counter()
        return super().answer(queries)


def measure_evaluation(episodes: int, workers: int | None, max_steps: int | None, python: str | None) -> dict[str, Any]:
    most = workers or core_count()
    ways = {"plain": (1, True), "1 worker": (1, False), f"{most} workers": (most, False)}
    figures, hashes = {}, []
    for name, (count, is_plain) in list(ways.items())[: 2 + (most > 1)]:
        with tempfile.TemporaryDirectory() as out, redirect_stdout(sys.stderr):
            print(f"Timing: {name}")
            played = min(episodes * count, 50)
            given = {"episodes": played, "workers": count, "max_steps": max_steps, "simulator_python": python}
            plan = Plan.of(EvalOptions(benchmark="libero_spatial", tasks="0", out=out, **given))
            plan = replace(plan, benchmark=replace(plan.benchmark, adapter=_PLAIN)) if is_plain else plan
            evaluate(plan, link := _TimedLink(small_random_policy(plan.profile), plan.profile))
            by_episode = {each["episode"]: each["trajectory_sha256"] for each in read_episodes(Path(out))}
        hashes.append([by_episode[index] for index in range(episodes)])
        figures[name] = {"episodes": played, "episodes_per_hour": 3600 * played / (link.last_s - link.first_s)}
    return {"cores": core_count(), "identical_trajectories": all(each == hashes[0] for each in hashes), "ways": figures}


def format_figures(figures: dict[str, Any]) -> str:
    plain = figures["ways"]["plain"]["episodes_per_hour"]
    lines = [f"{'':<12}{'episodes':>9}{'per hour':>10}{'x plain':>9}"]
    for name, way in figures["ways"].items():
        lines.append(
            f"{name:<12}{way['episodes']:>9}{way['episodes_per_hour']:>10.0f}{way['episodes_per_hour'] / plain:>9.1f}"
        )
    return "\n".join(
        [*lines, f"The trajectories {'are identical' if figures['identical_trajectories'] else 'DIFFER'}."]
    )
