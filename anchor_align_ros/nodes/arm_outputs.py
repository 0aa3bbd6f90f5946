"""All that the arm node tells others: its commands, its readings, its status and its markers."""

import time
import uuid

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from anchor_align_ros.control.controller import ArmController, Mode
from anchor_align_ros.control.driver import Sent
from anchor_align_ros.control.motion_log import MotionLog
from anchor_align_ros.inference.robot_policy import command_readings
from anchor_align_ros.names import COMMAND_TOPIC, MARKERS_TOPIC, STATUS_TOPIC, pose_command_topic
from anchor_align_ros.nodes.diagnostics import DIAGNOSTICS_TOPIC
from anchor_align_ros.nodes.markers import markers
from anchor_align_ros.nodes.messages import joint_state_message, pose_message, status_message, time_message

_STATUS_PERIOD_S, _DIAGNOSTICS_PERIOD_S = 0.1, 1.0


class ArmOutputs:
    def __init__(self, node: Node, controller: ArmController, log: MotionLog, is_simulated: bool):
        self._node, self._controller, self._log = node, controller, log
        self._is_simulated = is_simulated
        self._profile = profile = controller.arms.profile
        self._readings = node.create_publisher(JointState, profile.state.topic, 10)
        self._command = node.create_publisher(JointState, COMMAND_TOPIC, 10)
        self._poses = [
            node.create_publisher(PoseStamped, pose_command_topic(arm.name), 10) for arm in profile.robot.arms
        ]
        self._status = node.create_publisher(DiagnosticStatus, STATUS_TOPIC, 10)
        self._diagnostics = node.create_publisher(DiagnosticArray, DIAGNOSTICS_TOPIC, 10)
        self._markers = node.create_publisher(MarkerArray, MARKERS_TOPIC, 1)
        node.create_subscription(DiagnosticStatus, STATUS_TOPIC, self._on_status, 1)
        self._identity, self._rival_heard_s = uuid.uuid4().hex, -_DIAGNOSTICS_PERIOD_S
        self._mode: Mode | None = None
        self._warning: str | None = None
        self._status_s = self._diagnosed_s = self._sent_s = self._longest_gap_s = 0.0
        self._trial = 0
        self._chunk: dict[str, object] = {}
        self._targets: np.ndarray | None = None

    def _on_status(self, status: DiagnosticStatus) -> None:
        if status.hardware_id != self._identity:
            self._rival_heard_s = time.monotonic()

    @property
    def rivalry(self) -> str | None:
        """By ear, because DDS goes on counting a killed node for 20 s."""
        is_heard = time.monotonic() - self._rival_heard_s < _DIAGNOSTICS_PERIOD_S
        return "Another arm node runs in this namespace. Only one may own the arm." if is_heard else None

    def count_chunk(self, stamp_ns: int, targets: np.ndarray, arrived_s: float) -> None:
        self._chunk = {"chunk.stamp_ns": stamp_ns, "chunk.arrived_s": arrived_s, "chunk.taken_s": time.monotonic()}
        self._targets = targets

    def publish(self, sent: Sent | None) -> None:
        controller, stamp_ns, now_s = self._controller, self._node.get_clock().now().nanoseconds, time.monotonic()
        has_changed = controller.mode != self._mode
        if has_changed:
            self._note_mode(stamp_ns)
        if readings := controller.driver.unpublished_readings():
            self._readings.publish(joint_state_message(readings, stamp_ns))
        if sent is not None:
            self._note_command(sent, stamp_ns, now_s)
        self._publish_command(stamp_ns, is_moving=sent is not None and not controller.is_dry_run)
        if has_changed or now_s - self._status_s >= _STATUS_PERIOD_S:
            self._publish_status(stamp_ns, now_s)
            self._publish_markers()

    def _note_mode(self, stamp_ns: int) -> None:
        controller, logger = self._controller, self._node.get_logger()
        self._mode, self._sent_s = controller.mode, 0.0
        if controller.mode == Mode.RUNNING:
            self._trial, self._longest_gap_s = self._trial + 1, 0.0
            self._log.begin_trial()
        self._log.add_event(stamp_ns=stamp_ns, mode=controller.mode, fault=controller.fault or controller.farewell)
        if controller.mode == Mode.FAULT:
            logger.error(f"Stopped. {controller.fault}")
        else:
            logger.info(f"The arm is {controller.mode}.")

    def _note_command(self, sent: Sent, stamp_ns: int, now_s: float) -> None:
        motion, state = self._controller.motion, self._controller.measured
        assert motion is not None
        assert state is not None
        in_trial = self._mode == Mode.RUNNING
        self._log.add_command(stamp_ns, motion.space.kind, sent, motion.space.command_of(state), state, in_trial)
        if self._sent_s:
            self._longest_gap_s = max(self._longest_gap_s, now_s - self._sent_s)
        self._sent_s = now_s

    def _publish_command(self, stamp_ns: int, is_moving: bool) -> None:
        poses = [publisher for publisher in self._poses if is_moving and publisher.get_subscription_count()]
        if not (poses or self._command.get_subscription_count()) or not (commanded := self._controller.commanded()):
            return
        self._command.publish(joint_state_message(command_readings(self._controller.arms, commanded), stamp_ns))
        for publisher, pose in zip(self._poses, commanded.tool_poses, strict=True):
            if publisher in poses:
                publisher.publish(pose_message(pose, stamp_ns, self._profile.action.frame))

    def _publish_status(self, stamp_ns: int, now_s: float) -> None:
        controller, run = self._controller, self._controller.run
        warning = " ".join(filter(None, [self.rivalry, controller.warning, self._log.warning])) or None
        if warning and warning != self._warning:
            self._node.get_logger().warning(warning)
        self._warning, self._status_s = warning, now_s
        facts = {
            "mode": controller.mode,
            "fault": controller.fault or "",
            "warning": warning or "",
            "sim": self._is_simulated,
            "dry_run": controller.is_dry_run,
            "halted_s": controller.halted_s,
            "trial": self._trial,
            "trial.duration_s": self._log.trial_ticks / self._profile.playback.command_rate_hz,
            "trial.sha256": self._log.trial_hash.hexdigest(),
            "trial.chunks_played": run.chunks_played if run else 0,
            "trial.chunks_dropped": run.chunks_dropped if run else 0,
            "trial.ticks_waited": run.ticks_waited if run else 0,
            "trial.longest_gap_s": self._longest_gap_s,
        }
        if controller.measured is not None:
            facts["tools_m"] = controller.measured.tool_poses[:, :3].round(3).tolist()
            facts["grippers"] = controller.measured.grippers.round(2).tolist()
        level = (
            DiagnosticStatus.ERROR if controller.fault else DiagnosticStatus.WARN if warning else DiagnosticStatus.OK
        )
        text = controller.fault or warning or str(controller.mode)
        status = status_message(level, self._node.get_fully_qualified_name(), text, facts | self._chunk)
        status.hardware_id = self._identity
        self._status.publish(status)
        if now_s - self._diagnosed_s >= _DIAGNOSTICS_PERIOD_S:
            self._diagnosed_s = now_s
            self._diagnostics.publish(DiagnosticArray(header=Header(stamp=time_message(stamp_ns)), status=[status]))

    def _publish_markers(self) -> None:
        if self._markers.get_subscription_count():
            controller, targets = self._controller, self._targets
            is_sane = targets is not None and (np.abs(targets) < 100).all()
            predicted = controller.arms.path_of(targets) if targets is not None and is_sane else None
            self._markers.publish(markers(controller.arms, controller.measured, predicted, bool(controller.fault)))
