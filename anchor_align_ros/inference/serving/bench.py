"""Times one policy in this process, and through its server by our client and by the authors' protocol."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import urllib3

from anchor_align_ros.errors import ServerError
from anchor_align_ros.inference.bench import INSTRUCTION, random_frame
from anchor_align_ros.inference.chunk_policy import load_trained
from anchor_align_ros.inference.options import PolicyOptions
from anchor_align_ros.inference.queries import Query
from anchor_align_ros.inference.serving import authors_protocol
from anchor_align_ros.inference.serving.client import RemotePolicy
from anchor_align_ros.inference.serving.messages import authorization

_FRAME_SIZES_PX = ((256, 256), (640, 480), (1280, 720))
_DISTINCT_QUERIES = 4


def measure_serving(options: PolicyOptions, queries: int) -> dict[str, Any]:
    policy, random, rows = load_trained(options), np.random.default_rng(0), []
    with _server(options) as url:
        remote = RemotePolicy(url)
        ways: dict[str, Callable[..., object]] = {
            "direct": policy.predict,
            "client": remote.predict,
            "act": partial(_act, urllib3.PoolManager(), url),
        }
        for size_px in _FRAME_SIZES_PX:
            images = [
                {camera: random_frame(random, size_px) for camera in policy.cameras} for _ in range(_DISTINCT_QUERIES)
            ]
            asked = [(each, np.zeros(policy.config.state_size), INSTRUCTION) for each in images]
            # In turns, so that all meet the same load.
            times_ms = [
                [_time_ms(way, asked[turn % len(asked)]) for way in ways.values()] for turn in range(1 + queries)
            ]
            p50s, p99s = np.percentile(times_ms[1:], [50, 99], axis=0)
            encoded_bytes = sum(len(policy.storage.encoded(frame)) for frame in images[0].values())
            sent_bytes = 0, 4 * encoded_bytes // 3, len(authors_protocol.write_query(*asked[0]))
            rows += [
                {"frame_px": size_px, "way": way, "p50_ms": p50, "p99_ms": p99, "sent_kb": sent / 1000}
                for way, p50, p99, sent in zip(ways, p50s, p99s, sent_bytes, strict=True)
            ]
    return {"policy": policy.details, "queries": queries, "rows": rows}


@contextmanager
def _server(options: PolicyOptions) -> Iterator[str]:
    given = [f"--{name.replace('_', '-')}={value}" for name, value in options.model_dump(exclude_defaults=True).items()]
    command = [sys.executable, "-P", "-m", "anchor_align_ros.cli", "serve", "--port=0", *given]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            if not (ready := server.stdout.readline()):
                raise ServerError("The server did not start, for the cause above.")
            yield ready.split()[-1]
        finally:
            server.kill()


def _act(http: urllib3.PoolManager, url: str, *query: Any) -> None:
    body, headers = authors_protocol.write_query(*query), {"Authorization": authorization() or ""}
    if (response := http.request("POST", f"{url}/act", body=body, headers=headers)).status != 200:
        raise ServerError(response.json()["error"])


def _time_ms(predict: Callable[..., object], query: Query) -> float:
    started_s = time.perf_counter()
    predict(*query)
    return 1000 * (time.perf_counter() - started_s)


def format_serving(figures: dict[str, Any]) -> str:
    lines = [f"{'frames':<10}{'way':<8}{'p50 ms':>10}{'p99 ms':>10}{'sent kB':>10}"]
    for row in figures["rows"]:
        size = "x".join(map(str, row["frame_px"]))
        lines.append(f"{size:<10}{row['way']:<8}{row['p50_ms']:>10.1f}{row['p99_ms']:>10.1f}{row['sent_kb']:>10.0f}")
    return "\n".join(lines)
