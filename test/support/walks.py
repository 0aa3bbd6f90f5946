"""A benchmark small enough to reason about, whose simulator misbehaves on request. Workers import it too."""

import os
import signal
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from sim_bridge.simulators.episode import Episode, Simulator, Unavailable


class Walk(Episode):
    """Solved on reaching x = 10 + the episode's number."""

    instruction = "<script>walk</script> 100% a_b|c"

    def __init__(self, goal, channels, on_step):
        self.goal, self.x, self._channels, self._on_step = goal, 0, channels, on_step

    def images(self):
        colour = (int(self.x) * 20 % 256, 0, 0)
        return {"primary": np.full((32, 32, 3), colour, np.uint8), "wrist": np.full((16, 16, 3), colour, np.uint8)}

    def channels(self):
        return dict.fromkeys(self._channels, self.x)

    def step(self, action, render):
        self._on_step()
        self.x += action[0]
        return bool(self.x >= self.goal)


class Walks(Simulator):
    """A file `<deed>-<episode>-<anything>` in `scripts` makes that episode misbehave once."""

    def __init__(self, channels, scripts, version="1"):
        self._channels, self._scripts, self._version = channels, Path(scripts), version
        if (self._scripts / "broken").exists():
            raise RuntimeError("No licence")

    def versions(self):
        return {"walks": self._version}

    def start(self, task, episode, environment_seed):
        if (self._scripts / f"lacking-{task}").exists():
            missing = Unavailable("Install the hills.")
            missing.category = "hills"
            raise missing
        if (self._scripts / f"cursed-{task}").exists():
            raise RuntimeError("Cursed")
        walk = Walk(10 + episode, self._channels, lambda: self._misbehave(episode))
        walk.category = "hills" if task else "plains"
        return nullcontext(walk)

    def _misbehave(self, episode):
        for script in self._scripts.glob(f"*-{episode}-*"):
            script.unlink()
            deed = script.name.partition("-")[0]
            if deed == "raise":
                raise ValueError("The ground gave way")
            if deed == "hang":
                time.sleep(600)
            os.kill(os.getppid() if deed == "host" else os.getpid(), signal.SIGKILL)


class Walker:
    via = "direct"

    def __init__(self, sideways=0, good_answers=np.inf, weights="a"):
        self.sideways, self.good_answers, self.weights, self.batches = sideways, good_answers, weights, []

    def details(self):
        return {"checkpoint": f"anywhere {id(self)}"} | ({"checkpoint_sha256": self.weights} if self.weights else {})

    def answer(self, queries):
        self.batches.append(len(queries))
        forward = 1 if sum(self.batches) <= self.good_answers else np.nan
        return [np.tile([forward, self.sideways, 0, 0, 0, 0, 0], (8, 1)) for _ in queries]


def evaluate_on_two_nodes(plan):
    from ray.cluster_utils import Cluster

    from sim_bridge.loop import evaluate

    node = {"num_cpus": 1, "object_store_memory": 100_000_000}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        cluster.add_node(**node)
        evaluate(replace(plan, options=plan.options.model_copy(update={"ray": cluster.address})), Walker())
    finally:
        cluster.shutdown()
