"""Overlapped playback beside the usual kind, which stops the arm while the model runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from anchor_align_ros.control.controller import Mode
from anchor_align_ros.errors import InputError
from anchor_align_ros.inference.chunk_policy import open_policy
from anchor_align_ros.inference.options import EXPERT, PolicyOptions
from anchor_align_ros.robot.profile import RobotProfile
from anchor_align_ros.robot.profile_files import load_robot_profile
from sim_bridge.tabletop import TIME_LIMIT_S
from sim_bridge.twins.cell import Cell

_PICTURES = (".png", ".svg", ".pdf")
_WAYS = {"overlapped": True, "stop and infer": False}


@dataclass(frozen=True)
class Trace:
    is_solved: bool
    speeds_m_s: np.ndarray  # of the fastest tool, measured at each tick
    is_waiting: np.ndarray  # whether playback had run out, after its first chunk


def trace_episode(profile: RobotProfile, seed: int, latency_s: float, overlaps: bool) -> Trace:
    cell, policy = Cell(profile, seed), open_policy(PolicyOptions(checkpoint=EXPERT), profile)
    cell.connect()
    cell.enable()
    world, run, rate_hz = cell.twin.world, cell.controller.run, profile.playback.command_rate_hz
    assert run is not None
    tools_m: list[list[np.ndarray]] = []
    is_waiting, asked_s = [], -np.inf
    while len(tools_m) < TIME_LIMIT_S * rate_hz and cell.controller.mode == Mode.RUNNING:
        since_s = cell.clock.steady_s() - asked_s + 1e-6
        if since_s >= max(latency_s, profile.playback.replan_s) and (overlaps or run.playback.is_waiting):
            readings, asked_s = cell.readings(), cell.clock.steady_s()
            state = np.array([readings[name] for name in profile.sensor_channels + policy.extra_channels])
            cell.send_chunk(policy.predict({}, state, world.layout.instruction), latency_s)
        cell.tick()
        tools_m.append([arm.tool_position_m for arm in world.arms])
        is_waiting.append(run.playback.is_waiting and run.chunks_played > 0)
        if world.is_solved(world.layout.colour):
            break
    speeds_m_s = np.linalg.norm(np.diff(tools_m, axis=0), axis=-1).max(axis=-1) * rate_hz
    return Trace(world.is_solved(world.layout.colour), speeds_m_s, np.array(is_waiting))


def measure_playback(profile_name: str, latency_s: float, episodes: int, plot: Path | None) -> dict[str, Any]:
    if plot is not None and (plot.suffix.lower() not in _PICTURES or not plot.parent.is_dir()):
        raise InputError(
            f"{plot} cannot be drawn. Name a file in a folder that exists, ending in {', '.join(_PICTURES)}."
        )
    profile = load_robot_profile(profile_name)
    rate_hz = profile.playback.command_rate_hz
    traces = {
        name: [trace_episode(profile, seed, latency_s, overlaps) for seed in range(episodes)]
        for name, overlaps in _WAYS.items()
    }
    if plot is not None:
        _plot({name: way[0] for name, way in traces.items()}, rate_hz, latency_s, plot)
    return {
        name: {
            "solved": sum(trace.is_solved for trace in way),
            "mean_s": np.mean([len(trace.is_waiting) for trace in way]) / rate_hz,
            "mean_pauses": np.mean([np.sum(np.diff(trace.is_waiting.astype(int)) > 0) for trace in way]),
            "mean_paused_s": np.mean([trace.is_waiting.sum() for trace in way]) / rate_hz,
        }
        for name, way in traces.items()
    }


def _plot(traces: dict[str, Trace], rate_hz: float, latency_s: float, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.8), layout="constrained")
    for axes, (name, trace) in zip(figure.subplots(2, sharex=True, sharey=True), traces.items(), strict=True):
        times_s = np.arange(len(trace.speeds_m_s)) / rate_hz
        axes.plot(times_s, trace.speeds_m_s)
        shading = {"transform": axes.get_xaxis_transform(), "color": "0.85", "label": "no chunk to play"}
        axes.fill_between(times_s, 0, 1, where=trace.is_waiting[1:].tolist(), **shading)
        axes.set(title=f"{name}, {1000 * latency_s:.0f} ms latency", ylabel="tool speed (m/s)")
    axes.set_xlabel("time (s)")
    axes.legend(loc="lower left", bbox_to_anchor=(0.78, 1), frameon=False, borderpad=0)
    figure.savefig(path, dpi=100)
