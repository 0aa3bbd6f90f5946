"""The one evaluation loop: workers play episodes, and whichever are waiting get the policy's answers together."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from anchor_align_ros.errors import AnchorAlignError, InputError, needs_extra
from anchor_align_ros.workers import core_count
from sim_bridge.jobs import ATTEMPTS, Job, Jobs
from sim_bridge.links import PolicyLink
from sim_bridge.options import Plan
from sim_bridge.processes import LocalWorker, SimulatorLost, Worker, simulator_python
from sim_bridge.progress import EvalProgress
from sim_bridge.results import ResultsFolder
from sim_bridge.simulators.episode import Query
from sim_bridge.simulators.worker import FINISHED, QUERY, READY

_MAX_DEFAULT_WORKERS = 8  # a LIBERO worker takes 2 GB
_START_TIMEOUT_S = 3600  # a first start may download assets, or draw CALVIN's chains


def evaluate(plan: Plan, link: PolicyLink) -> dict[str, Any]:
    """Saves each episode as it ends, and gives the summary. No error is ever counted as a failed task."""
    with ResultsFolder(plan, link.via) as results, _workers(plan) as (new_worker, count):
        jobs = Jobs(job for job in plan.jobs if job not in results)
        with EvalProgress(plan, len(jobs)) as progress, closing(Loop(plan, link, results, jobs, progress)) as loop:
            loop.run(new_worker, max(min(count, len(jobs)), 1))
    print(results.headline(), flush=True)
    if errors := (summary := results.summary())["errors"]:
        raise AnchorAlignError(
            f"{len(errors)} of the episodes ended in an error, and are not counted. The same command tries them again. "
            f"The first: {errors[0]['cause']}"
        )
    if not summary["episodes"]:
        raise AnchorAlignError(f"No episode could run. {summary['missing'][0]['cause']}")
    return summary


@contextmanager
def _workers(plan: Plan) -> Iterator[tuple[Callable[[], Worker], int]]:
    options = plan.options
    if options.ray:
        with needs_extra("ray"):
            from sim_bridge.ray_workers import ray_workers
        with ray_workers(plan) as (new_worker, cores):
            yield new_worker, options.workers or cores
        return
    count = options.workers or min(max(core_count() // 2, 1), _MAX_DEFAULT_WORKERS)
    python = simulator_python(options.simulator_python, plan.benchmark.environment)
    yield lambda: LocalWorker(python, max(core_count() // count, 1)), count


@dataclass(eq=False)
class _Lane:
    worker: Worker
    job: Job | None = None  # None while its simulator starts
    turns: list[tuple[Query, np.ndarray]] = field(default_factory=list)  # each with its chunk


class Loop:
    def __init__(self, plan: Plan, link: PolicyLink, results: ResultsFolder, jobs: Jobs, progress: EvalProgress):
        self._plan, self._link, self._results, self._jobs, self._progress = plan, link, results, jobs, progress
        self._lanes: list[_Lane] = []
        self._awaited: dict[Future[Any], _Lane] = {}
        self._failed_starts = 0

    def run(self, new_worker: Callable[[], Worker], count: int) -> None:
        self._new_worker = new_worker
        for _ in range(count):
            self._add_lane()
        self._policy = self._link.details()
        while self._jobs or any(lane.job for lane in self._lanes) or not self._results.has_begun:
            asking = {}
            for reply in wait(self._awaited, return_when=FIRST_COMPLETED).done:
                if query := self._take(lane := self._awaited.pop(reply), reply):
                    asking[lane] = query
            for lane, chunk in zip(asking, self._link.answer(list(asking.values())), strict=True):
                if not np.isfinite(chunk).all():
                    raise InputError("The policy sent NaN or infinite actions. Check its checkpoint.")
                self._send(lane, chunk)
                lane.turns.append((asking[lane], chunk))
                self._progress.show_step(cast(Job, lane.job), asking[lane].step)

    def close(self) -> None:
        for lane in list(self._lanes):
            self._drop(lane)

    def _take(self, lane: _Lane, reply: Future[Any]) -> Query | None:
        try:
            kind, content = reply.result()
        except SimulatorLost as error:
            self._replace(lane, str(error))
            return None
        if kind == READY:
            self._failed_starts = 0
            self._results.begin(self._policy, versions=content)
        elif lane.job is None:
            raise AnchorAlignError(content["cause"])
        elif kind == QUERY:
            return Query(*content)
        ended, turns = lane.job, lane.turns
        self._next_job(lane)  # first, so that it plays while the last is saved
        if ended and kind == FINISHED:
            self._results.add(ended, content, turns)
            self._progress.end_episode(ended, content)
        elif ended:
            self._results.add_missing(ended, **content)
            self._progress.skip_episode(ended, f"missing. {content['cause']}")
        return None

    def _next_job(self, lane: _Lane) -> None:
        plan, loaded = self._plan, [each.job.task if each.job else None for each in self._lanes]
        lane.job, lane.turns = self._jobs.take(lane.job.task if lane.job else None, loaded), []
        if lane.job is None:
            self._drop(lane)
            return
        start = (lane.job.task, lane.job.episode, plan.environment_seed(lane.job))
        rules = {"policy": self._policy, "hashed_channels": plan.profile.sensor_channels, "max_steps": plan.max_steps}
        self._send(lane, {"start": start, **rules})

    def _replace(self, lane: _Lane, cause: str) -> None:
        self._drop(lane)
        if lane.job is None:
            self._failed_starts += 1
            if self._failed_starts >= ATTEMPTS + len(self._lanes):
                raise AnchorAlignError(f"The simulator does not start. {cause}")
        elif self._jobs.retry(lane.job):
            self._progress.note(lane.job, f"{cause} Trying again.")
        else:
            self._results.add_error(lane.job, cause)
            self._progress.skip_episode(lane.job, f"an error. {cause}")
            if self._results.is_hopeless:
                raise AnchorAlignError(f"Every episode so far has ended in an error. The last: {cause}")
        if self._jobs or not self._results.has_begun:
            self._add_lane()

    def _add_lane(self) -> None:
        self._lanes.append(lane := _Lane(self._new_worker()))
        self._send(lane, (self._plan.benchmark.adapter, self._plan.benchmark.arguments), _START_TIMEOUT_S)

    def _send(self, lane: _Lane, message: Any, timeout_s: float | None = None) -> None:
        self._awaited[lane.worker.send(message, timeout_s or self._plan.options.simulator_timeout_s)] = lane

    def _drop(self, lane: _Lane) -> None:
        self._lanes.remove(lane)
        lane.worker.close()
