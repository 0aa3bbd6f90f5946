"""Runs jobs on all cores, each in a process of its own, so that a crash costs only its own job."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import islice
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, cast

from anchor_align_ros.errors import AnchorAlignError
from anchor_align_ros.signals import was_interrupted

# Python's own default starts each worker afresh, and these need what their parent has loaded.
FORKING = multiprocessing.get_context("fork")


class WorkerDied(AnchorAlignError):
    """A job's process ended without an answer."""


def how_it_ended(status: int, when: str = "") -> str:
    """The end of a sentence about a process."""
    cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    return f"{cause}{when}." + (" Check that the machine has enough memory." if status == -signal.SIGKILL else "")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_in_processes[Job, Result](
    work: Callable[[Job], Result], jobs: Iterable[Job], count: int
) -> Iterator[tuple[Job, Result | WorkerDied]]:
    """Gives each as it ends. An error of ours that a job raises is raised here, and ends the others."""
    gc.freeze()  # or each worker's first collection would copy every page that it shares with this process
    waiting = iter(jobs)
    running: dict[Connection, tuple[Job, BaseProcess]] = {}
    try:
        while True:
            for job in islice(waiting, count - len(running)):
                receiver, sender = multiprocessing.Pipe(duplex=False)
                process = FORKING.Process(target=_serve, args=(work, job, sender), daemon=True)
                with closing(sender):
                    process.start()
                running[receiver] = job, process
            if was_interrupted():  # Python drops an interrupt that comes during a fork
                raise KeyboardInterrupt
            if not running:
                return
            receiver = cast(Connection, wait(list(running))[0])
            answer = _answer(receiver, running[receiver][1])
            if isinstance(answer, Exception) and not isinstance(answer, WorkerDied):
                raise answer
            yield running.pop(receiver)[0], answer
    finally:
        for _, left in running.values():
            left.kill()
            left.join()
        gc.unfreeze()


def _answer(receiver: Connection, process: BaseProcess) -> Any:
    try:
        with receiver:
            answer = receiver.recv()
    except EOFError:
        process.join()
        return WorkerDied(f"Its process {how_it_ended(process.exitcode or 0)}")
    process.join()
    return answer


def _serve(work: Callable[[Any], Any], job: Any, sender: Connection) -> None:
    for number in (signal.SIGINT, signal.SIGHUP):  # a terminal sends these to all, and the parent decides
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    try:
        sender.send(work(job))
    except (AnchorAlignError, OSError) as error:
        sender.send(error)


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
