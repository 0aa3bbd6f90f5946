"""Listens to a robot's graph and checks it against a profile. It commands nothing."""

import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy

from anchor_align_ros.config_files import CONFIG_FOLDER
from anchor_align_ros.drivers import servo, xarm
from anchor_align_ros.drivers.link import LinkTransport, domain_address
from anchor_align_ros.drivers.moveit_planner import PLANNER_LINK
from anchor_align_ros.drivers.transport import MIN_REPORT_RATE_HZ
from anchor_align_ros.drivers.xarm_codes import RATE_ADVICE
from anchor_align_ros.drivers.xarm_controller import CONTROLLER_SERVICES
from anchor_align_ros.drivers.yam_process import i2rt_environment
from anchor_align_ros.errors import AnchorAlignError, InputError
from anchor_align_ros.nodes.arm_client import ArmClient
from anchor_align_ros.nodes.ros_transports import vendor_messages
from anchor_align_ros.nodes.sensors import Sensors
from anchor_align_ros.observation.checks import (
    Finding,
    Timing,
    check_frames,
    check_ranges,
    check_skew,
    check_timing,
    check_vendor_gripper,
)
from anchor_align_ros.observation.images import decode_image
from anchor_align_ros.observation.streams import pose_readings, stamp_ns_of
from anchor_align_ros.robot.action_space import ActionSpace
from anchor_align_ros.robot.profile import RobotProfile, pose_channels

_DISCOVERY_S, _SLOW_DISCOVERY_S = 1.5, 4.0  # a node whose first announcement is missed repeats it after 3 s
_JOINT_SLACK_RAD, _POSE_SLACK_M = 0.25, 0.3
_VENDOR_GRIPPER_JOINT = "drive_joint"
_SEGMENT_FIX = f"Start its driver with FASTRTPS_DEFAULT_PROFILES_FILE={CONFIG_FOLDER / 'fastdds.xml'}."


class Examination:
    def __init__(self, node: Node, profile: RobotProfile):
        self.client = ArmClient(node)
        self._node, self._profile = node, profile
        self._samples: dict[str, list[tuple[int, int, Any]]] = defaultdict(list)  # stamp, arrival, value
        self._frames: dict[str, list[Any]] = {}  # the first and the last
        self._sensors = Sensors(node, profile, self._on_image, self._on_joint_state, self._on_pose)
        node.create_timer(0.1, self._sensors.follow_publishers)

    def _add(self, message: Any, values: dict[str, Any]) -> None:
        for name, value in values.items():
            self._samples[name].append((stamp_ns_of(message), self._node.get_clock().now().nanoseconds, value))

    def _on_image(self, camera: str, message: Any) -> None:
        self._add(message, {camera: None})
        self._frames.setdefault(camera, [message, message])[1] = message

    def _on_joint_state(self, message: Any) -> None:
        self._add(message, dict(zip(message.name, message.position, strict=False)))

    def _on_pose(self, arm: str, message: Any) -> None:
        self._add(message, pose_readings(arm, message))

    def listen(self, duration_s: float) -> None:
        vendors_channels = [names[0] for _, names, is_ours in self._state_groups() if not is_ours]
        expected = [*self._profile.camera_names, *vendors_channels]
        self.client.until(lambda: False, _DISCOVERY_S)
        self.client.until(lambda: all(self._samples[name] for name in expected), _SLOW_DISCOVERY_S)
        self._samples.clear()
        self._frames.clear()
        self.client.until(lambda: False, duration_s)
        self._duration_s, self._end_ns = duration_s, self._node.get_clock().now().nanoseconds
        self._has_arm_node = self.client.mode != "absent"

    def newest_images(self) -> dict[str, np.ndarray]:
        """Of the cameras that sent one which can be used."""
        images = {}
        for camera in self._profile.camera_names:
            with suppress(KeyError, InputError):
                images[camera] = decode_image(self._frames[camera][-1])
        return images

    def newest_state(self) -> np.ndarray | None:
        arms = ActionSpace(self._profile)
        with suppress(IndexError, InputError):
            readings = np.array([self._samples[name][-1][2] for name in self._profile.sensor_channels])
            return arms.state_vector(arms.measure(readings))
        return None

    def stream_findings(self) -> Iterator[Finding]:
        profile, timings = self._profile, {}
        for camera in profile.cameras:
            subject = f"camera {camera.name}"
            if camera.name not in self._frames:
                yield self._silence(subject, [camera.name], is_started_by_us=bool(camera.serial))
                continue
            timings[subject] = self._timing(camera.name)
            rate_fix = f"Raise its frame rate. If frames are being lost: {_SEGMENT_FIX}"
            min_rate_hz = max(profile.rate_hz * 0.9, 1 / max(profile.limits.max_skew_s, 0.02))
            yield from check_timing(subject, timings[subject], self._end_ns, profile.limits, min_rate_hz, rate_fix)
            yield from check_frames(subject, *self._frames[camera.name])
            yield from self._publisher_findings(subject, camera.topic)
        for subject, channels, is_ours in self._state_groups():
            if silent := [name for name in channels if not self._samples[name]]:
                yield self._silence(subject, silent, is_started_by_us=is_ours)
                continue
            timings[subject] = self._timing(min(channels, key=lambda name: len(self._samples[name])))
            yield from check_timing(
                subject, timings[subject], self._end_ns, profile.limits, MIN_REPORT_RATE_HZ, self._rate_fix()
            )
            if not np.isfinite([sample[2] for name in channels for sample in self._samples[name]]).all():
                yield Finding("error", subject, "It has NaN or infinite values.", "Check its driver.")
        yield from check_skew(timings, profile.limits)
        yield from self._unit_findings()
        if any(arm.gripper.joint == _VENDOR_GRIPPER_JOINT for arm in profile.robot.arms):
            values = [sample[2] for sample in self._samples[_VENDOR_GRIPPER_JOINT]]
            yield from check_vendor_gripper(_VENDOR_GRIPPER_JOINT, values, len(values) / self._duration_s)

    def _unit_findings(self) -> Iterator[Finding]:
        limits, model = self._profile.limits, self._profile.robot.model
        for arm in self._profile.robot.arms:
            ends, slack = (
                sorted([arm.gripper.closed, arm.gripper.open]),
                0.1 * abs(arm.gripper.open - arm.gripper.closed),
            )
            ranges: list[tuple[str, tuple[str, ...], Any, Any, str]] = [
                ("gripper", (arm.gripper.joint,), ends[0] - slack, ends[1] + slack, "Set its closed and open readings.")
            ]
            if model is not None:
                low, high = np.array([joint.range_rad for joint in model.joints]).T
                fix = "Publish radians, and bring the arm within its model's ranges."
                ranges.append(("joints", arm.joints, low - _JOINT_SLACK_RAD, high + _JOINT_SLACK_RAD, fix))
            if arm.pose_topic:
                low, high = (
                    np.subtract(limits.workspace_min_m, _POSE_SLACK_M),
                    np.add(limits.workspace_max_m, _POSE_SLACK_M),
                )
                ranges.append(
                    ("pose", pose_channels(arm.name)[:3], low, high, "Publish metres, in the profile's frame.")
                )
            for part, names, low, high, fix in ranges:
                if all(self._samples[name] for name in names):
                    values = [self._samples[name][-1][2] for name in names]
                    yield from check_ranges(f"{arm.name} {part}", names, values, low, high, fix)

    def _state_groups(self) -> Iterator[tuple[str, tuple[str, ...], bool]]:
        """Each group of channels, and whether the arm node is what publishes it."""
        settings = self._profile.robot.driver
        is_gripper_ours = settings.type != "servo" or settings.xarm_namespace is not None
        for arm in self._profile.robot.arms:
            if arm.joints:
                yield f"{arm.name} joints", arm.joints, settings.type == "yam"
            if arm.pose_topic:
                yield f"{arm.name} pose", pose_channels(arm.name), False
            yield f"{arm.name} gripper", (arm.gripper.joint,), is_gripper_ours

    def _rate_fix(self) -> str:
        is_xarm = self._profile.robot.model is not None and self._profile.robot.model.name == "xarm7"
        return RATE_ADVICE if is_xarm else "Publish it faster."

    def _timing(self, name: str) -> Timing:
        stamps_ns, arrivals_ns, _ = zip(*self._samples[name], strict=True)
        return Timing(stamps_ns, arrivals_ns)

    def _silence(self, subject: str, names: list[str], is_started_by_us: bool) -> Finding:
        if is_started_by_us and not self._has_arm_node:
            fix = "Start `anchor-align run --dry-run`, and run the doctor beside it."
            return Finding("warning", subject, "Not checked: it is published only while the robot's graph runs.", fix)
        message, _, fix = str(self._sensors.explain_silence(names)).rpartition(". Start")
        return Finding("error", subject, f"{message}.", f"Start{fix}")

    def _publisher_findings(self, subject: str, topic: str) -> Iterator[Finding]:
        publishers = self._node.get_publishers_info_by_topic(topic)
        if len(publishers) > 1:
            names = ", ".join(publisher.node_name for publisher in publishers)
            yield Finding("error", subject, f"Several nodes publish it: {names}.", "Give each camera its own topic.")
        if any(publisher.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for publisher in publishers):
            yield Finding("warning", subject, "Its QoS is best effort, which loses large images.", _SEGMENT_FIX)

    def arm_node_findings(self) -> Iterator[Finding]:
        if self._has_arm_node and (fault := self.client.arm["fault"]):
            yield Finding("error", "arm node", fault, "Remove the cause, then clear the fault.")
        elif self._has_arm_node and (warning := self.client.arm["warning"]):
            yield Finding("warning", "arm node", warning, "Settle it before you enable the arm.")
        elif self._has_arm_node:
            yield Finding("ok", "arm node", f"It is {self.client.mode}.")

    def driver_findings(self) -> Iterator[Finding]:
        settings = self._profile.robot.driver
        if settings.type == "xarm":
            yield from self._services("xarm_msgs", settings.namespace, xarm.SERVICES, xarm.SERVICES_ADVICE)
        elif settings.type == "servo":
            yield from self._services("moveit_msgs", settings.node, servo.SERVICES, servo.SERVICES_ADVICE)
            if namespace := settings.xarm_namespace:
                yield from self._services("xarm_msgs", namespace, CONTROLLER_SERVICES, servo.XARM_ADVICE)
        else:
            yield from map(_can_finding, settings.can_interfaces)
            yield _i2rt_finding(settings.python)
        if self._profile.robot.homing == "moveit" and LinkTransport(domain_address(PLANNER_LINK)).missing(["plan"]):
            yield Finding("error", "homing", "The MoveIt planner is not running.", "Start xarm7_moveit.launch.py.")

    def _services(self, package: str, prefix: str, names: tuple[str, ...], fix: str) -> Iterator[Finding]:
        try:
            vendor_messages(f"{package}.srv")
        except AnchorAlignError as error:
            yield Finding("error", package, "Its messages cannot be imported.", str(error))
        full_names = [self._node.resolve_service_name(f"{prefix}/{name}") for name in names]
        if missing := [name for name in full_names if not self._node.count_services(name)]:
            yield Finding("error", f"{prefix} services", f"Missing: {', '.join(missing)}.", fix)
        else:
            yield Finding("ok", f"{prefix} services", f"All {len(names)} are there.")


def _can_finding(interface: str) -> Finding:
    subject, state = f"CAN {interface}", Path("/sys/class/net", interface, "operstate")
    if not state.exists():
        return Finding("error", subject, "There is no such interface.", "Plug in its adapter, and name it with udev.")
    if state.read_text().strip() == "down":
        return Finding("error", subject, "It is down.", f"sudo ip link set {interface} up type can bitrate 1000000")
    return Finding("ok", subject, "It is up.")


def _i2rt_finding(python: str | None) -> Finding:
    command = [str(Path(python or sys.executable).expanduser()), "-c", "import i2rt.robots.get_robot"]
    fix = "Install i2rt in an environment of its own, and name its Python in robot.driver.python."
    try:
        subprocess.run(command, env=i2rt_environment(), check=True, capture_output=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return Finding("error", "i2rt", f"{command[0]} cannot import it.", fix)
    return Finding("ok", "i2rt", f"{command[0]} imports it.")
