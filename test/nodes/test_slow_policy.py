"""What happens while the model is busy. The test decides when each query ends."""

import queue
import threading
from contextlib import suppress

import numpy as np
import pytest
from rclpy.parameter import Parameter

from anchor_align_ros.nodes import policy_node
from anchor_align_ros.observation.streams import stamp_ns_of
from anchor_align_ros.robot.limits import Limits

from ros_probe import PATIENCE_S, PROFILE


class GatedPolicy:
    extra_channels = ()

    def __init__(self):
        self.details, self.queries, self.gate = {}, queue.Queue(), threading.Semaphore(0)

    def check_instruction(self, instruction):
        pass

    def predict(self, images, state, instruction):
        self.queries.put((state[0], instruction))
        assert self.gate.acquire(timeout=PATIENCE_S)
        return np.full((8, 7), len(instruction), np.float32)

    def next_query(self):
        return self.queries.get(timeout=PATIENCE_S)


@pytest.fixture
def policy(probe, monkeypatch):
    policy, patient = GatedPolicy(), PROFILE.model_copy(update={"limits": Limits(max_age_s=60, max_skew_s=0.1)})
    monkeypatch.setattr(policy_node, "open_policy", lambda *_: policy)
    monkeypatch.setattr(policy_node, "load_profile", lambda _: patient)
    values = {"checkpoint": "gated", "profile": "libero", "instruction": "old", "startup_timeout_s": 60}
    overrides = [Parameter(name, value=value) for name, value in values.items()]
    node = policy_node.PolicyNode(namespace=probe.get_namespace(), parameter_overrides=overrides)

    def serve():
        with suppress(KeyboardInterrupt):
            node.serve()

    thread = threading.Thread(target=serve)
    thread.start()
    probe.connect()
    yield policy
    node.stop(KeyboardInterrupt())
    policy.gate.release(10)
    thread.join()
    node.destroy_node()


def test_the_next_query_gets_the_newest_frames(probe, policy):
    probe.observe(state=[0] * 8)
    assert policy.next_query() == (0, "old")
    for index in range(1, 10):
        probe.observe(state=[index] * 8)
    probe.until(lambda: {probe.facts[f"{name}.count"] for name in ("primary", "wrist", "eef_x")} == {"10"})
    policy.gate.release()
    assert policy.next_query() == (9, "old")


def test_a_chunk_for_the_old_instruction_is_never_published(probe, policy):
    stamp_ns = probe.observe(state=[0] * 8)
    assert policy.next_query() == (0, "old")
    assert probe.set("instruction", "newer").successful
    policy.gate.release(2)
    assert list(probe.chunk_for(stamp_ns).points[0].positions) == [len("newer")] * 7
    assert [stamp_ns_of(chunk) for chunk in probe.chunks] == [stamp_ns]


def test_nothing_is_published_after_deactivation(probe, policy):
    probe.observe()
    policy.next_query()
    assert probe.transition("deactivate")
    policy.gate.release()
    probe.next_status()
    assert probe.chunks == []
