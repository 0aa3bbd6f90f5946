"""Runs a graph without `ros2 launch`, and leaves no process behind."""

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from importlib import import_module
from typing import IO, Any

from anchor_align_ros.errors import EXPLAINED_EXIT, GraphError, needs_extra
from anchor_align_ros.nodes.graph import Graph
from anchor_align_ros.workers import how_it_ended

NODES_OUTPUT_FD = "ANCHOR_ALIGN_NODES_OUTPUT_FD"
_PR_SET_PDEATHSIG = 1


def start_process(command: list[str], **options: Any) -> subprocess.Popen:
    """Even if this process is killed outright, the kernel asks that one to stop."""
    die_with_parent = partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGTERM)
    return subprocess.Popen(command, preexec_fn=die_with_parent, **options)


@contextmanager
def started(graph: Graph, environment: Mapping[str, str], output: IO | None = None) -> Iterator[list[subprocess.Popen]]:
    """One process for each node, in their order, until the block ends.

    With an `output` file the nodes print there, and one that owns the terminal reads it by `NODES_OUTPUT_FD`.
    """
    with needs_extra("ros-wheels"):
        import_module("rclpy")
    processes = []
    try:
        # Opened again, so that writing has its own place in the file and reading a shared one.
        with open(output.name, "ab") if output else nullcontext() as writer:
            for node in graph.nodes:
                options: dict[str, Any] = {"env": {**os.environ, **environment}, "stdout": writer, "stderr": writer}
                if output and node.owns_terminal:
                    options = {
                        "env": options["env"] | {NODES_OUTPUT_FD: str(output.fileno())},
                        "pass_fds": [output.fileno()],
                    }
                processes.append(start_process(node.command(graph.namespace), **options))
        yield processes
    finally:
        _stop(processes, graph.stop_timeout_s)


@contextmanager
def _relayed_output(graph: Graph) -> Iterator[IO | None]:
    """A file and no pipe, so a terminal that hangs never blocks a node. What the console did not show comes last."""
    if not (sys.stdout.isatty() and any(node.owns_terminal for node in graph.nodes)):
        yield None
        return
    with tempfile.NamedTemporaryFile(buffering=0) as output:
        try:
            yield output
        finally:
            sys.stderr.buffer.write(output.read())
            sys.stderr.flush()


def run_graph(graph: Graph) -> None:
    """Returns when the job is done. If a node fails first, the user gets one error for it."""
    with (
        graph.environment() as environment,
        _relayed_output(graph) as output,
        started(graph, environment, output) as processes,
    ):
        watched = [pair for pair in zip(graph.nodes, processes, strict=True) if pair[0].on_exit != "carry_on"]
        while not (ended := [(node, process) for node, process in watched if process.poll() is not None]):
            time.sleep(0.05)
    node, status = ended[0][0], ended[0][1].returncode
    if status != EXPLAINED_EXIT and (status != 0 or node.on_exit != "finish"):
        advice = "" if status == -signal.SIGKILL else " See its output above."
        raise GraphError(f"The {node.name} node {how_it_ended(status, ' before the job was done')}{advice}")
    if any(process.returncode == EXPLAINED_EXIT for _, process in watched):  # such as an arm that could not park
        sys.exit(EXPLAINED_EXIT)


def _stop(processes: list[subprocess.Popen], timeout_s: float) -> None:
    for process in processes:
        process.terminate()
    deadline_s = time.monotonic() + timeout_s
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(deadline_s - time.monotonic())
        process.kill()
        process.wait()
