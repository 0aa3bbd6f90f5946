"""The real arm node and real worker processes, over a stand-in for i2rt."""

import json
import signal
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from anchor_align_ros.nodes.arm_client import ArmClient
from anchor_align_ros.nodes.graph import NodeSpec, python_module

from arm_rig import PATIENT_LIMITS, write_profile
from ros_probe import PATIENCE_S


class Lab:
    def __init__(self, folder, start, probe):
        self.folder, self._start, self._probe, self.client = folder, start, probe, ArmClient(probe)
        self.interfaces = [uuid.uuid4().hex for _ in range(2)]
        self.python = folder / "python"
        stand_ins = Path(__file__).parents[1] / "support/stand_ins"
        self.python.write_text(f'#!/bin/sh\nPYTHONPATH="{stand_ins}" exec "{sys.executable}" "$@"\n')
        self.python.chmod(0o755)

    def start_arm_node(self):
        robot = {"driver": {"can_interfaces": self.interfaces, "python": str(self.python)}}
        profile = write_profile(
            self.folder, "yam_bimanual", robot=robot, limits=PATIENT_LIMITS, playback={"homing_speed_share": 1}
        )
        node = NodeSpec(
            "arm", python_module("anchor_align_ros.nodes.arm_node"), {"profile": str(profile), "out": str(self.folder)}
        )
        return self._start(*node.command(self._probe.get_namespace()), YAM_RECORDS=str(self.folder))

    def wait_until(self, mode):
        self.client.wait_for(mode, lambda: self.client.mode == mode, PATIENCE_S)

    def raise_the_arms(self):
        node = self.start_arm_node()
        self.wait_until("disabled")
        self.client.wait_for("its services", lambda: self.client.offers("home"), PATIENCE_S)
        self.client.request("home")
        self.wait_until("homing")
        self.wait_until("disabled")
        assert json.loads(self.client.arm["tools_m"])[0] == pytest.approx([0.25, 0.22, 0.16], abs=0.005)
        return node

    def records(self):
        return [json.loads(path.read_text()) for path in self.folder.glob("*.json")]

    def workers(self):
        return [psutil.Process(record["pid"]) for record in self.records()]

    def assert_parked_and_closed(self, workers):
        self.client.wait_for("the workers to end", lambda: not any(map(is_alive, workers)), PATIENCE_S)
        assert [record["closed"] for record in self.records()] == [True, True]
        np.testing.assert_allclose([record["position"][:6] for record in self.records()], 0, atol=0.01)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def lab(tmp_path, start, probe):
    lab = Lab(tmp_path, start, probe)
    yield lab
    for record in lab.records():
        with suppress(psutil.NoSuchProcess):
            psutil.Process(record["pid"]).kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_parks_the_arms_before_they_close(lab, number):
    node, workers = lab.raise_the_arms(), lab.workers()
    for _ in range(2):  # a launcher's echo changes nothing
        node.process.send_signal(number)
        lab.wait_until("parking")
    node.succeed()
    lab.assert_parked_and_closed(workers)


def test_a_later_ctrl_c_stops_the_parking(lab):
    node = lab.raise_the_arms()
    node.process.send_signal(signal.SIGINT)
    lab.wait_until("parking")
    node.process.send_signal(signal.SIGSTOP)  # so that the time passes, and the parking does not
    time.sleep(1.6)
    for number in (signal.SIGINT, signal.SIGCONT):
        node.process.send_signal(number)
    assert node.finish() == 2
    assert "Parking was stopped" in node.err
    assert [record["closed"] for record in lab.records()] == [False, False]


def test_a_killed_arm_node_leaves_the_arms_held_for_the_next(lab):
    node, workers = lab.raise_the_arms(), lab.workers()
    rival = lab.start_arm_node()
    assert rival.finish() == 2
    assert "another arm node already drives this arm" in rival.err
    node.process.kill()
    lab.wait_until("absent")
    node = lab.start_arm_node()
    lab.wait_until("disabled")
    assert lab.workers() == workers
    assert json.loads(lab.client.arm["tools_m"])[0] == pytest.approx([0.25, 0.22, 0.16], abs=0.005)
    assert lab.client.request("stop") == "disabled"
    node.process.terminate()
    assert node.finish() == 2
    assert "still held by its worker" in node.err
    assert [record["closed"] for record in lab.records()] == [False, False]
    for worker in workers:
        worker.terminate()
    lab.assert_parked_and_closed(workers)


def test_a_worker_that_cannot_open_its_bus_says_why_and_leaves_no_other_behind(lab):
    lab.interfaces[1] = f"missing{lab.interfaces[1]}"
    node = lab.start_arm_node()
    assert node.finish() == 2
    assert "No such device" in node.err
    lab.client.wait_for("the other to close", lambda: [record["closed"] for record in lab.records()] == [True], 10)
