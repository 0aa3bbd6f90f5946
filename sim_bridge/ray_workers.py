"""The same workers, as actors of a Ray cluster."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from anchor_align_ros.errors import InputError
from sim_bridge.options import Plan
from sim_bridge.processes import SimulatorLost, SimulatorProcess, Worker, simulator_python


@ray.remote(num_cpus=1, scheduling_strategy="SPREAD")
class _Host:
    def __init__(self, chosen_python: str | None, environment: str | None):
        self._process = SimulatorProcess(simulator_python(chosen_python, environment), threads=1)

    def exchange(self, message: Any, timeout_s: float) -> Any:
        return self._process.exchange(message, timeout_s)


class RayWorker:
    def __init__(self, plan: Plan):
        self._host = _Host.remote(plan.options.simulator_python, plan.benchmark.environment)  # type: ignore[attr-defined]

    def send(self, message: Any, timeout_s: float) -> Future[Any]:
        reply: Future[Any] = Future()

        def relay(remote: Future[Any]) -> None:
            try:
                reply.set_result(remote.result())
            except RayTaskError as error:
                reply.set_exception(SimulatorLost(str(error.cause)))
            except RayError as error:
                reply.set_exception(SimulatorLost(f"Ray lost the worker: {str(error).strip().splitlines()[-1]}"))

        self._host.exchange.remote(message, timeout_s).future().add_done_callback(relay)
        return reply

    def close(self) -> None:
        ray.kill(self._host)


@contextmanager
def ray_workers(plan: Plan) -> Iterator[tuple[Callable[[], Worker], int]]:
    """Joins a cluster that runs already, and gives its number of cores too."""
    if plan.options.ray == "local":
        raise InputError("--ray joins a running cluster. For one machine, leave it out.")
    try:
        ray.init(plan.options.ray, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"There is no Ray cluster at {plan.options.ray!r}: {error}") from None
    try:
        yield lambda: RayWorker(plan), int(ray.cluster_resources().get("CPU", 1))
    finally:
        ray.shutdown()
