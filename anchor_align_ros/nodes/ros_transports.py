"""The drivers' transports that are ROS services and topics. Each imports its vendor's messages only when made."""

from collections import deque
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64, Header
from std_srvs.srv import SetBool
from trajectory_msgs.msg import JointTrajectory

from anchor_align_ros.drivers.transport import Fields, Reply, answered
from anchor_align_ros.errors import AnchorAlignError
from anchor_align_ros.names import GRIPPER_TOPIC
from anchor_align_ros.nodes.messages import pose_message, trajectory_message
from anchor_align_ros.nodes.sensors import Sensors
from anchor_align_ros.observation.streams import pose_readings
from anchor_align_ros.robot.arms import ServoSettings
from anchor_align_ros.robot.profile import RobotProfile

XARM_SERVICE_TYPES = {
    "motion_enable": "SetInt16ById",
    "set_mode": "SetInt16",
    "set_state": "SetInt16",
    "clean_error": "Call",
    "clean_warn": "Call",
    "set_position": "MoveCartesian",
    "set_servo_angle": "MoveJoint",
    "get_gripper_position": "GetFloat32",
    "set_gripper_position": "GripperMove",
    "set_gripper_enable": "SetInt16",
    "set_gripper_mode": "SetInt16",
    "set_gripper_speed": "SetFloat32",
    "clean_gripper_error": "Call",
}
_JOINT_TARGET_S = 0.05


def vendor_messages(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise AnchorAlignError(f"The ROS package {package} is missing. Source the workspace that has it.") from None


def _fields_of(message: Any) -> Fields:
    return {name: np.asarray(getattr(message, name)).tolist() for name in message.get_fields_and_field_types()}


class _ServiceReply:
    def __init__(self, client: Any, request: Fields):
        self._client, self._future = client, client.call_async(client.srv_type.Request(**request))

    def done(self) -> bool:
        return self._future.done()

    def result(self) -> Fields:
        return _fields_of(self._future.result())

    def cancel(self) -> None:
        self._client.remove_pending_request(self._future)


class ServiceTransport:
    def __init__(self, node: Node, prefix: str, service_types: Mapping[str, type]):
        self._node = node
        self._clients = {name: node.create_client(kind, f"{prefix}/{name}") for name, kind in service_types.items()}
        self._reports: deque[Fields] = deque(maxlen=100)

    def missing(self, services: Iterable[str]) -> list[str]:
        clients = [self._clients[name] for name in services]
        return [self._node.resolve_service_name(client.srv_name) for client in clients if not client.service_is_ready()]

    def call(self, service: str, **request: Any) -> Reply:
        return _ServiceReply(self._clients[service], request)

    def receive(self) -> None:
        """The node's executor does it."""

    def reports(self) -> list[Fields]:
        reports = list(self._reports)
        self._reports.clear()
        return reports


class XArmTransport(ServiceTransport):
    def __init__(self, node: Node, namespace: str):
        services = vendor_messages("xarm_msgs.srv")
        super().__init__(node, namespace, {name: getattr(services, kind) for name, kind in XARM_SERVICE_TYPES.items()})
        report_type, topic = vendor_messages("xarm_msgs.msg").RobotMsg, f"{namespace}/robot_states"
        # A depth of 1: after a stall only the newest state may count.
        node.create_subscription(report_type, topic, lambda report: self._reports.append(_fields_of(report)), 1)


class ServoTransport(ServiceTransport):
    def __init__(self, node: Node, profile: RobotProfile, settings: ServoSettings):
        switch = vendor_messages("moveit_msgs.srv").ServoCommandType
        super().__init__(node, settings.node, {"switch_command_type": switch, "pause_servo": SetBool})
        self._frame, self._joint_names = settings.planning_frame, profile.robot.arms[0].joints
        self._poses = node.create_publisher(PoseStamped, f"{settings.node}/pose_target_cmds", 1)
        self._joints = node.create_publisher(JointTrajectory, settings.trajectory_topic, 1)
        self._gripper = node.create_publisher(Float64, GRIPPER_TOPIC, 1)
        status_type, topic = vendor_messages("moveit_msgs.msg").ServoStatus, f"{settings.node}/status"
        node.create_subscription(
            status_type, topic, lambda status: self._reports.append(_fields_of(status)), qos_profile_sensor_data
        )
        sensors = Sensors(node, profile, None, self._on_joint_state, self._on_pose)
        node.create_timer(0.2, sensors.follow_publishers)

    def call(self, service: str, **request: Any) -> Reply:
        if service == "pose":  # Servo ignores a command without a fresh stamp
            self._poses.publish(pose_message(request["pose"], self._node.get_clock().now().nanoseconds, self._frame))
        elif service == "joints":  # a stamp of zero means now
            self._joints.publish(trajectory_message([request["angles"]], self._joint_names, _JOINT_TARGET_S, Header()))
        elif service == "gripper":
            self._gripper.publish(Float64(data=request["opening"]))
        else:
            return super().call(service, **request)
        return answered({})

    def _on_joint_state(self, message: JointState) -> None:
        if len(message.name) == len(message.position):
            self._reports.append({"readings": dict(zip(message.name, message.position, strict=True))})

    def _on_pose(self, arm: str, message: PoseStamped) -> None:
        self._reports.append({"readings": pose_readings(arm, message)})
