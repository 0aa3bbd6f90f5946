"""Runs a graph without `ros2 launch`, and leaves no process behind."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from importlib import import_module

from anchor_align_ros.errors import EXPLAINED_EXIT, GraphError, needs_extra
from anchor_align_ros.nodes.dds import simulation_environment
from anchor_align_ros.nodes.graph import NodeSpec, SimulatedGraph

_PR_SET_PDEATHSIG = 1


def run_graph(graph: SimulatedGraph) -> None:
    """Returns when the job is done. If a node fails first, the user gets one error for it."""
    with needs_extra("ros-wheels"):
        import_module("rclpy")
    # Even if this process is killed outright, the kernel stops its nodes.
    die_with_parent = partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGTERM)
    running: dict[subprocess.Popen, NodeSpec] = {}
    with simulation_environment(os.environ) as isolation:
        try:
            for node in graph.nodes:
                command = node.command(graph.namespace)
                running[subprocess.Popen(command, env=os.environ | isolation, preexec_fn=die_with_parent)] = node
            while not (ended := [process for process in running if process.poll() is not None]):
                time.sleep(0.05)
        finally:
            _stop(list(running), graph.stop_timeout_s)
    node, status = running[ended[0]], ended[0].returncode
    if status == EXPLAINED_EXIT:
        sys.exit(status)
    if status != 0 or not node.ends_graph:
        cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        advice = "Check that the machine has enough memory" if status == -signal.SIGKILL else "See its output above"
        raise GraphError(f"The {node.name} node {cause} before the job was done. {advice}.")


def _stop(processes: list[subprocess.Popen], timeout_s: float) -> None:
    for process in processes:
        process.terminate()
    deadline_s = time.monotonic() + timeout_s
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(deadline_s - time.monotonic())
        process.kill()
        process.wait()
