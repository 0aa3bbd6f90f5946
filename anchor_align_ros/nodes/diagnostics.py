"""The policy node's health, as a diagnostics message."""

from collections import deque
from collections.abc import Mapping

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from std_msgs.msg import Header

from anchor_align_ros.nodes.messages import status_message, time_message
from anchor_align_ros.observation.streams import NS_PER_S, Streams

DIAGNOSTICS_TOPIC = "/diagnostics"
DETAIL_PREFIX = "policy."
_LATENCY_WINDOW = 100


class Health:
    """Rates cover the time since the last report, and latencies the last hundred chunks."""

    def __init__(self, name: str, wall_s: float):
        self._name = name
        self._latencies_s: deque[float] = deque(maxlen=_LATENCY_WINDOW)
        self._chunks = self._faults = 0
        self.unreported_fault: str | None = None  # so that even a brief fault shows in one report
        self._reported_s = wall_s
        self._reported_counts: dict[str, int] = {}

    def count_chunk(self, latency_s: float) -> None:
        self._chunks += 1
        self._latencies_s.append(latency_s)

    def count_fault(self, message: str) -> None:
        self._faults += 1
        self.unreported_fault = message

    def report(
        self, level: bytes, message: str, facts: Mapping[str, str], streams: Streams | None, now_ns: int, wall_s: float
    ) -> DiagnosticArray:
        values, self.unreported_fault = dict(facts), None
        counts = {"chunks": self._chunks, "faults": self._faults} | (streams.counts if streams else {})
        for name, count in counts.items():
            new = max(count - self._reported_counts.get(name, 0), 0)
            values[f"{name}.count"] = str(count)
            values[f"{name}.rate_hz"] = f"{new / max(wall_s - self._reported_s, 1e-3):.1f}"
        self._reported_counts, self._reported_s = counts, wall_s
        for name, stamp_ns in (streams.newest_stamps_ns() if streams else {}).items():
            values[f"{name}.age_s"] = f"{(now_ns - stamp_ns) / NS_PER_S:.3f}"
        for percentile in (50, 99) if self._latencies_s else ():
            values[f"latency.p{percentile}_ms"] = f"{1000 * np.percentile(self._latencies_s, percentile):.1f}"
        status = status_message(level, self._name, message, values)
        return DiagnosticArray(header=Header(stamp=time_message(now_ns)), status=[status])
