"""All of the doctor's checks, in their order."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rclpy.node import Node

from anchor_align_ros.control.homing import StoredPoses
from anchor_align_ros.errors import AnchorAlignError, GraphError
from anchor_align_ros.inference.chunk_policy import open_policy
from anchor_align_ros.inference.options import EXPERT, PolicyOptions
from anchor_align_ros.inference.robot_policy import RobotPolicy
from anchor_align_ros.names import POLICY_NODE
from anchor_align_ros.nodes.examination import Examination
from anchor_align_ros.nodes.process import ros_node
from anchor_align_ros.nodes.robot_graph import robot_graph
from anchor_align_ros.nodes.robot_options import RobotOptions
from anchor_align_ros.nodes.supervisor import started
from anchor_align_ros.observation.checks import Finding
from anchor_align_ros.observation.scene import Scene
from anchor_align_ros.robot.action_space import ActionSpace
from anchor_align_ros.robot.profile import RobotProfile
from anchor_align_ros.robot.profile_files import load_robot_profile

_TWIN_START_S = 60


class LiveScene(NamedTuple):
    images: dict[str, np.ndarray]
    state: np.ndarray | None
    overlay: Path  # where to show any difference


def examine(
    profile_name: str, policy: PolicyOptions | None, sim: bool, duration_s: float, overlay: Path
) -> list[Finding]:
    try:
        profile = load_robot_profile(profile_name)
        StoredPoses(ActionSpace(profile))
    except AnchorAlignError as error:
        return [Finding("error", "profile", "It cannot be used.", str(error))]
    findings = [Finding("ok", "profile", "Its limits are set, and its stored poses keep them.")]
    with ExitStack() as stack:
        twin = _start_twin(stack, profile_name) if sim else []
        examination = Examination(stack.enter_context(ros_node(lambda: Node("doctor"))), profile)
        client = examination.client
        if sim:
            client.wait_for("the twin", lambda: client.mode == "disabled" or any(p.poll() for p in twin), _TWIN_START_S)
            if client.mode != "disabled":
                raise GraphError("The twin did not start. `anchor-align run --sim` shows why.")
        examination.listen(duration_s)
        findings += [*examination.stream_findings(), *examination.arm_node_findings()]
        findings += [] if client.arm.get("sim") == "True" else examination.driver_findings()
        live = LiveScene(examination.newest_images(), examination.newest_state(), overlay)
    return findings + list(checkpoint_findings(profile, policy, sim, live) if policy else ())


def _start_twin(stack: ExitStack, profile_name: str) -> list[subprocess.Popen]:
    out = stack.enter_context(tempfile.TemporaryDirectory())
    graph = robot_graph(PolicyOptions(checkpoint=EXPERT), RobotOptions(profile=profile_name, sim=True, out=out))
    graph = replace(graph, nodes=tuple(node for node in graph.nodes if node.name != POLICY_NODE))
    os.environ |= stack.enter_context(graph.environment())
    return stack.enter_context(started(graph, {}, stack.enter_context(tempfile.NamedTemporaryFile())))


def checkpoint_findings(
    profile: RobotProfile, options: PolicyOptions, sim: bool = False, live: LiveScene | None = None
) -> Iterator[Finding]:
    images = {camera: np.zeros((480, 640, 3), np.uint8) for camera in profile.camera_names}
    try:
        policy = open_policy(options, profile, is_simulated=sim)
        state = np.array([float(name.endswith(".qw")) for name in profile.sensor_channels + policy.extra_channels])
        for _ in range(2):  # the first query warms up
            started_s = time.monotonic()
            steps = len(policy.predict(images, state, "put the red block on the plate"))
    except AnchorAlignError as error:
        yield Finding("error", "checkpoint", "It cannot be used with this profile.", str(error))
        return
    query_s, chunk_s = time.monotonic() - started_s, steps / profile.rate_hz
    timing = f"A query takes {query_s:.3f} s, and a chunk lasts {chunk_s:.2f} s."
    if query_s > min(profile.limits.max_chunk_age_s, profile.limits.chunk_timeout_s):
        fix = "Use a GPU, or raise limits.max_chunk_age_s and chunk_timeout_s if nothing in the scene moves."
        yield Finding("error", "checkpoint", f"{timing} Each chunk would be refused as too old.", fix)
    elif 2 * query_s > chunk_s:
        yield Finding(
            "warning", "checkpoint", f"{timing} The arm will move more slowly than it was shown.", "Use a GPU."
        )
    else:
        yield Finding("ok", "checkpoint", f"It was made for this profile. {timing}")
    if live and isinstance(policy, RobotPolicy) and policy.scene:
        yield from scene_findings(policy.scene, live)


def scene_findings(scene: Scene, live: LiveScene) -> Iterator[Finding]:
    cameras = list(scene.camera_findings(live.images))
    yield from cameras
    yield from scene.state_findings(live.state) if live.state is not None else ()
    if any(finding.level != "ok" for finding in cameras):
        scene.write_overlay(live.overlay, live.images)
        yield Finding("ok", "scene overlay", f"It is in {live.overlay}")
