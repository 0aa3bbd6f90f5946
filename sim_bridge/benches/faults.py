"""Injects each fault while the arm moves, and times the stop at the twin, where the arm would get it."""

import sys
import time
from contextlib import ExitStack
from typing import Any

import numpy as np

from anchor_align_ros.errors import unknown
from anchor_align_ros.names import ARM_NODE
from sim_bridge.benches.fault_kinds import FAULT_KINDS, FaultKind
from sim_bridge.benches.live_graph import LiveGraph, live_graph, simulated_domain

MAX_STOP_MS = 100
_MOVING_RAD_S, _STILL_RAD_S = 0.15, 0.02
_PATIENCE_S = 5.0
_PARKED_RAD = 0.1


def measure_faults(only: str | None) -> list[dict[str, Any]]:
    kinds = {kind.name: kind for kind in FAULT_KINDS}
    names = [name.strip() for name in only.split(",")] if only else list(kinds)
    if unknown_names := [name for name in names if name not in kinds]:
        raise unknown("fault", unknown_names[0], kinds)
    results: list[dict[str, Any]] = []
    with simulated_domain(), ExitStack() as running:
        graph, last = None, None
        for kind in map(kinds.__getitem__, names):
            if graph is None or last is None or last.ends_graph or last.profile != kind.profile:
                running.close()
                graph = running.enter_context(live_graph(kind.profile))
            print(f"[{len(results) + 1}/{len(names)}] {kind.name}", file=sys.stderr, flush=True)
            results.append(_measure(graph, kind))
            last = kind
    return results


def _measure(graph: LiveGraph, kind: FaultKind) -> dict[str, Any]:
    client, twin, arm_process = graph.client, graph.twin, graph.processes[ARM_NODE]
    inject = kind.prepare(graph)
    twin.begin_trial(episode=0)
    client.until(lambda: float(client.arm["trial.duration_s"]) > 0.6, _PATIENCE_S)
    client.wait_for("the arm to move", lambda: twin.ask()["joint_speed_rad_s"] > _MOVING_RAD_S, _PATIENCE_S)
    injected_s = time.monotonic()
    inject()

    def has_halted() -> bool:
        return float(client.arm["halted_s"]) > injected_s

    client.until(lambda: has_halted() or arm_process.poll() is not None, _PATIENCE_S)
    parks = client.mode in ("closing", "parking") and graph.profile.robot.driver.type == "yam"
    is_still = not parks and client.until(lambda: twin.ask()["joint_speed_rad_s"] < _STILL_RAD_S, 2)
    rested_s = time.monotonic()
    client.until(
        lambda: parks and arm_process.poll() is not None, graph.profile.limits.homing_timeout_s if parks else 0.3
    )
    audit, fault = twin.ask(), client.arm["fault"]

    if arm_process.poll() is not None and not has_halted():
        # A dead node detects nothing and sends no stop. The arm ends at its last command, which is its hold.
        detected_s, stopped_s = injected_s, max(audit["last_command_s"], injected_s)
    else:
        detected_s = float(client.arm["halted_s"]) if has_halted() else np.inf
        stopped_s = max(min((s for s in stops_s if s >= detected_s), default=np.inf) for stops_s in audit["stops_s"])
    timeout_s = getattr(graph.profile.limits, kind.timeout) + kind.notice_s
    outcome = "parked" if parks and _is_parked(graph, audit) else "latched" if fault else "stopped"
    expected = "latched" if kind.cause is not None else "parked" if parks else "stopped"
    result = {
        "name": kind.name,
        "profile": kind.profile,
        "limit_violations": sum(audit["violations"].values()),
        "stop_ms": _ms(stopped_s - detected_s),
        "detect_ms": _ms(detected_s - injected_s),
        "timeout_ms": _ms(timeout_s),
        "rest_ms": _ms(rested_s - injected_s) if is_still else None,
        "commands_checked": audit["commands"],
        "outcome": outcome,
        "fault": fault or None,
    }
    is_in_time = detected_s - injected_s <= timeout_s and 1000 * (stopped_s - detected_s) <= MAX_STOP_MS
    stays_stopped = parks or audit["last_command_s"] <= stopped_s
    is_right = outcome == expected and (kind.cause or "") in fault
    return result | {"passed": bool(is_in_time and stays_stopped and is_right and not audit["violations"])}


def _is_parked(graph: LiveGraph, audit: dict[str, Any]) -> bool:
    return all(
        joints is not None and np.abs(np.subtract(joints, arm.park or ())).max() < _PARKED_RAD
        for joints, arm in zip(audit["closed_at_rad"], graph.profile.robot.arms, strict=True)
    )


def _ms(duration_s: float) -> float | None:
    return round(1000 * duration_s, 1) if np.isfinite(duration_s) else None
