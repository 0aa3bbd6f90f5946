"""A worker: it plays the episodes that it is sent, and asks the evaluation for each chunk."""

from __future__ import annotations

import ctypes
import os
import signal
import socket
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from sim_bridge.simulators.episode import Query, Simulator, Unavailable, run_episode
from sim_bridge.simulators.wire import Wire

READY, QUERY, FINISHED, UNAVAILABLE = "ready", "query", "finished", "unavailable"
_PR_SET_PDEATHSIG = 1


def main(descriptor: int) -> None:
    """Any other error ends the process, so that a retry starts clean."""
    die_with_parent = partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGKILL)
    die_with_parent()
    os.register_at_fork(after_in_child=die_with_parent)  # CALVIN forks a pool
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to all, and the evaluation decides
    wire = Wire(socket.socket(fileno=descriptor))
    with suppress(ConnectionError):
        adapter, arguments = wire.receive()
        module, _, name = adapter.partition(":")
        try:
            simulator = getattr(import_module(module), name)(**arguments)
        except Unavailable as error:
            wire.send((UNAVAILABLE, {"cause": str(error)}))
            return
        wire.send((READY, simulator.versions()))
        while True:
            wire.send(_play(simulator, wire, **wire.receive()))


def _play(simulator: Simulator, wire: Wire, start: tuple[int, int, int], **rules: Any) -> tuple[str, dict[str, Any]]:
    def ask(query: Query) -> np.ndarray:
        wire.send((QUERY, tuple(query)))
        return wire.receive()

    try:
        with simulator.start(*start) as episode:
            return FINISHED, run_episode(episode, ask, **rules)
    except Unavailable as error:
        return UNAVAILABLE, {"cause": str(error), "category": error.category}
