"""What the stack adds to the model's time, and whether its memory grows."""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from sim_bridge.benches.live_graph import LiveGraph, live_graph, simulated_domain
from sim_bridge.tabletop import TIME_LIMIT_S
from sim_bridge.twins.task import named_colour


def measure_latency(profile: str, duration_s: float) -> dict[str, Any]:
    """Every node notes its own times on the machine's one steady clock, and they are joined by the chunk's stamp."""
    times_s: dict[str, dict[str, float]] = {}
    memory_mb: list[dict[str, float]] = []
    gaps_s, solved = [], 0
    with simulated_domain(), live_graph(profile, image_width_px=640, image_height_px=480) as graph:
        client, deadline_s = graph.client, time.monotonic() + duration_s
        while time.monotonic() < deadline_s:
            colour = named_colour(graph.twin.begin_trial(len(memory_mb)))
            while client.mode == "running" and float(client.arm["trial.duration_s"]) < TIME_LIMIT_S:
                client.until(lambda: False, 0.05)
                twin = graph.twin.ask()
                times_s |= _chunk_times(graph, dict(twin["published_s"]))
                if colour in twin["solved"]:
                    solved += 1
                    break
            gaps_s.append(float(client.arm["trial.longest_gap_s"]))
            memory_mb.append({name: _resident_mb(process.pid) for name, process in graph.processes.items()})
    columns = {name: [times[name] for times in times_s.values()] for name in next(iter(times_s.values()), ())}
    columns["longest gap between commands, by trial"] = gaps_s
    return {
        "trials": len(memory_mb),
        "solved": solved,
        "chunks": len(times_s),
        "times_ms": {
            name: {f"p{rank}": 1000 * float(np.percentile(column, rank)) for rank in (50, 99)}
            for name, column in columns.items()
        },
        "memory_mb": {
            name: {"early": memory_mb[len(memory_mb) // 10][name], "last": last} for name, last in memory_mb[-1].items()
        },
    }


def _chunk_times(graph: LiveGraph, published_s: dict[int, float]) -> dict[str, dict[str, float]]:
    arm, policy = graph.client.arm, graph.client.policy
    stamp = arm.get("chunk.stamp_ns")
    if stamp is None or stamp != policy.get("chunk.stamp_ns") or not policy["chunk.image_arrived_s"]:
        return {}
    if (sent_s := published_s.get(int(policy["chunk.image_stamp_ns"]))) is None:
        return {}
    model_s, arrived_s = float(policy["chunk.model_s"]), float(arm["chunk.arrived_s"])
    times_s = {
        "stack, from the last image's arrival": arrived_s - float(policy["chunk.image_arrived_s"]) - model_s,
        "stack, from its publication": arrived_s - sent_s - model_s,
        "the arm node's checks and blending": float(arm["chunk.taken_s"]) - arrived_s,
        "the scripted expert, as the model": model_s,
    }
    return {stamp: times_s}


def _resident_mb(pid: int) -> float:
    """Without shared pages: Fast DDS's segments are touched bit by bit, and would look like a leak."""
    _, resident, shared, *_ = Path(f"/proc/{pid}/statm").read_text().split()
    return (int(resident) - int(shared)) * os.sysconf("SC_PAGE_SIZE") / 1e6
