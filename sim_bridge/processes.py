"""A simulator in a process of its own, under its own Python."""

import os
import pickle
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from anchor_align_ros.errors import AnchorAlignError, InputError
from anchor_align_ros.workers import how_it_ended
from sim_bridge.simulators.wire import Wire

_BOOT = Path(__file__).with_name("simulators") / "boot.py"


class SimulatorLost(AnchorAlignError):
    """A worker crashed or hung, or its machine is gone."""


class Worker(Protocol):
    def send(self, message: Any, timeout_s: float) -> Future[Any]:
        """The future gives its reply, or raises SimulatorLost."""

    def close(self) -> None: ...


def simulator_python(chosen: str | None, environment: str | None) -> str:
    if chosen:
        return os.path.expanduser(chosen)
    beside_ours = Path(sys.prefix).parent / f".venv-{environment}/bin/python"
    return str(beside_ours) if environment and beside_ours.exists() else sys.executable


class SimulatorProcess:
    """It dies with the thread that creates it."""

    def __init__(self, python: str, threads: int):
        self._scratch = tempfile.TemporaryDirectory(prefix="anchor-align-", ignore_cleanup_errors=True)
        self._log = Path(self._scratch.name, "output")
        defaults = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "LP_NUM_THREADS": str(threads)}
        self._end, theirs = socket.socketpair()
        with theirs, self._log.open("wb") as log:
            try:
                self._process = subprocess.Popen(
                    [python, _BOOT, str(theirs.fileno())],
                    env=defaults | os.environ | {"TMPDIR": self._scratch.name},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[theirs.fileno()],
                )
            except OSError as error:
                raise InputError(f"The simulator's Python {python} does not start: {error.strerror}.") from None
        self._wire = Wire(self._end)

    def exchange(self, message: Any, timeout_s: float) -> Any:
        try:
            self._end.settimeout(timeout_s)
            self._wire.send(message)
            return self._wire.receive()
        except TimeoutError:
            raise SimulatorLost(f"The simulator did not answer within {timeout_s:g} s.") from None
        except (EOFError, OSError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
            self._process.kill()
            status, lines = self._process.wait(), self._log.read_text(errors="replace").strip().splitlines()
            last_words = f" Its last words: {lines[-1][:500]}" if lines and status > 0 else ""
            raise SimulatorLost(f"The simulator {how_it_ended(status)}{last_words}") from None

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._end.shutdown(socket.SHUT_RDWR)  # wakes a reader, even if a child of the worker holds the other end
        self._wire.close()
        self._scratch.cleanup()


class LocalWorker:
    def __init__(self, python: str, threads: int):
        self._process, self._listener = SimulatorProcess(python, threads), ThreadPoolExecutor(1)

    def send(self, message: Any, timeout_s: float) -> Future[Any]:
        return self._listener.submit(self._process.exchange, message, timeout_s)

    def close(self) -> None:
        self._process.close()
        self._listener.shutdown()
