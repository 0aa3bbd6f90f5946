"""The faults that `bench faults` injects, and what each should lead to."""

import json
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from trajectory_msgs.msg import JointTrajectory

from anchor_align_ros.names import ARM_NODE, POLICY_NODE
from anchor_align_ros.nodes.messages import chunk_message
from anchor_align_ros.observation.streams import NS_PER_S
from sim_bridge.benches.live_graph import LiveGraph

Injection = Callable[[], object]
Preparation = Callable[[LiveGraph], Injection]  # whatever takes time is done before the clock starts


@dataclass(frozen=True)
class FaultKind:
    name: str
    prepare: Preparation
    cause: str | None  # words of the fault that must be latched; None where the arm is only told to stop
    timeout: str = "driver_timeout_s"  # the limit within which it must be noticed
    profile: str = "xarm7"
    ends_graph: bool = False
    notice_s: float = 0  # how long the fault takes to show, before that limit begins


def _twin(part: str, member: str, *values: Any) -> Preparation:
    return lambda graph: lambda: graph.twin.ask("inject", part=part, member=member, values=values)


def _signal(node: str, number: int) -> Preparation:
    return lambda graph: lambda: graph.processes[node].send_signal(number)


def _pause(node: str, duration_s: float) -> Preparation:
    def inject(graph: LiveGraph) -> None:
        graph.processes[node].send_signal(signal.SIGSTOP)
        try:
            time.sleep(duration_s)
        finally:
            graph.processes[node].send_signal(signal.SIGCONT)

    return lambda graph: lambda: inject(graph)


def _chunk(spoil: Callable[[np.ndarray], Any], late_s: float = 0, **fields: Any) -> Preparation:
    """A chunk that holds the arms where they are, pointing down, until `spoil` changes it."""

    def prepare(graph: LiveGraph) -> Injection:
        node, profile = graph.client.node, graph.profile
        publisher = node.create_publisher(JointTrajectory, profile.action.topic, 1)
        graph.client.wait_for("a subscriber", publisher.get_subscription_count, 10)

        def inject() -> None:
            turn = profile.zero_rotation_rpy_rad  # half a turn about one axis is its own rotation vector
            targets = np.tile([[*tool_m, *turn, 1] for tool_m in json.loads(graph.client.arm["tools_m"])], (8, 1, 1))
            spoil(targets)
            stamp_ns = node.get_clock().now().nanoseconds - round(late_s * NS_PER_S)
            message = chunk_message(targets.reshape(8, -1), stamp_ns, profile)
            for name, value in fields.items():
                setattr(message, name, value)
            publisher.publish(message)

        return inject

    return prepare


def _set(index: Any, value: Any) -> Callable[[np.ndarray], None]:
    return lambda targets: targets.__setitem__(index, value)


def _jump(targets: np.ndarray) -> None:
    targets[3:, :, 2] += 0.2


def _meet(targets: np.ndarray) -> None:
    targets[..., :3] = np.linspace(targets[0, :, :3], [[0.25, 0, 0.12]] * 2, len(targets))


def _overreach(targets: np.ndarray) -> None:
    targets[:, 0, :3] = np.linspace(targets[0, 0, :3], [0.54, 0.45, 0.4], len(targets))


def _jump_clock(graph: LiveGraph) -> Injection:
    """With nobody publishing /clock, simulated time is zero."""
    client = graph.client.node.create_client(SetParameters, f"{ARM_NODE}/set_parameters")
    graph.client.wait_for("the arm's parameters", client.service_is_ready, 10)
    change = Parameter("use_sim_time", value=True).to_parameter_msg()
    return lambda: client.call_async(SetParameters.Request(parameters=[change]))


_AGE, _YAM, _LEFT = "max_age_s", "yam_bimanual", "can_follower_l"
FAULT_KINDS = (
    FaultKind("frozen_camera", _twin("cameras", "is_frozen", True), "wrist has stopped", _AGE),
    FaultKind("repeated_picture", _twin("cameras", "repeats", True), "repeats one picture", _AGE),
    FaultKind("camera_clock_jump", _twin("cameras", "clock_offset_s", 30), "in the future", _AGE),
    FaultKind("damaged_image", _twin("cameras", "is_damaged", True), "The policy failed", _AGE),
    FaultKind("frozen_policy", _pause(POLICY_NODE, 0.7), "gone silent", _AGE),
    FaultKind("nan_chunk", _chunk(_set((4, 0, 1), np.nan)), "NaN"),
    FaultKind("far_outside_workspace", _chunk(_set((..., 0), 3)), "workspace_max_m"),
    FaultKind("under_the_table", _chunk(_set((slice(4, None), 0, 2), -0.2)), "workspace_min_m"),
    FaultKind("jump_in_chunk", _chunk(_jump), "jumps"),
    FaultKind("gripper_in_pulses", _chunk(_set((..., 6), 850)), "gripper is far outside"),
    FaultKind("wrong_channels", _chunk(len, joint_names=["a", "b"]), "has the channels"),
    FaultKind("empty_chunk", _chunk(len, points=[]), "0 points"),
    FaultKind("chunk_from_the_future", _chunk(len, late_s=-5), "in the future"),
    FaultKind("collision_error", _twin("xarm", "raise_error", 31), "xArm"),
    FaultKind("emergency_stop", _twin("xarm", "raise_error", 1), "xArm"),
    FaultKind("mode_changed", _twin("xarm", "mode", 2), "mode 2"),
    FaultKind("queued_targets", _twin("xarm", "queues_targets", True), "queues targets"),
    FaultKind("silent_driver", _twin("xarm", "is_silent", True), "no state"),
    FaultKind("nan_joints", _twin("xarm", "reports_nan", True), "NaN"),
    FaultKind("gripper_error", _twin("xarm", "gripper_has_fault", True), "gripper has a fault"),
    FaultKind("blocked_arm", _twin("arm", "jam"), "does not follow", "blocked_timeout_s"),
    FaultKind("stalled_arm_node", _pause(ARM_NODE, 0.4), "stalled", notice_s=0.4),
    FaultKind("stop_service", lambda graph: lambda: graph.client.request("stop"), None),
    FaultKind("killed_policy", _signal(POLICY_NODE, signal.SIGKILL), "gone silent", _AGE, ends_graph=True),
    FaultKind("clock_jump", _jump_clock, "clock jumped", ends_graph=True),
    FaultKind("sigterm", _signal(ARM_NODE, signal.SIGTERM), None, ends_graph=True),
    FaultKind("killed_arm_node", _signal(ARM_NODE, signal.SIGKILL), None, ends_graph=True),
    FaultKind("servo_collision_error", _twin("xarm", "raise_error", 31), "xArm", profile="xarm7_servo"),
    FaultKind("servo_singularity", _twin("servo", "code", 2), "singularity", profile="xarm7_servo"),
    FaultKind("yam_frozen_camera", _twin("cameras", "is_frozen", True), "right_wrist has stopped", _AGE, _YAM),
    FaultKind("yam_arms_meet", _chunk(_meet), "min_arm_distance_m", profile=_YAM),
    FaultKind("yam_out_of_reach", _chunk(_overreach), "out of reach", profile=_YAM),
    FaultKind("yam_silent_worker", _twin(_LEFT, "is_silent", True), "left YAM has sent no state", profile=_YAM),
    FaultKind("yam_motor_error", _twin(_LEFT, "fail_motor"), "left YAM: a motor", profile=_YAM),
    FaultKind("yam_sigint", _signal(ARM_NODE, signal.SIGINT), None, profile=_YAM, ends_graph=True),
    FaultKind("yam_killed_arm_node", _signal(ARM_NODE, signal.SIGKILL), None, profile=_YAM, ends_graph=True),
)
