"""An arm that we have no model of: measured by its pose topic, and driven through Servo's real topics."""

import json
import time
from types import SimpleNamespace

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64
from std_srvs.srv import SetBool, Trigger

from anchor_align_ros.control.controller import ArmController, Mode
from anchor_align_ros.control.watchdog import Heartbeat
from anchor_align_ros.drivers.choice import open_driver
from anchor_align_ros.drivers.transport import answered
from anchor_align_ros.nodes import ros_transports
from anchor_align_ros.nodes.graph import NodeSpec, python_module
from anchor_align_ros.nodes.messages import image_message, joint_state_message, pose_message
from anchor_align_ros.robot.profile import pose_channels
from anchor_align_ros.robot.profile_files import load_robot_profile
from sim_bridge.twins.cell import SimulatedClock

from arm_rig import PATIENT_LIMITS, write_profile
from small_checkpoint import frame, write_checkpoint

POSE = [0.3, 0.1, 0.2, 1, 0, 0, 0]


@pytest.fixture
def profile_path(tmp_path):
    arm = {"name": "arm", "pose_topic": "tool", "gripper": {"joint": "finger"}, "home": [0.35, 0, 0.25, 3, 0, 0]}
    robot = {"model": None, "homing": "direct", "arms": [arm], "driver": {"xarm_namespace": None}}
    return write_profile(tmp_path, "xarm7_servo", robot=robot, state={"topic": "joint_states"}, limits=PATIENT_LIMITS)


class PerfectServo:
    def __init__(self):
        self.pose, self.openings = POSE, []

    def missing(self, services):
        return []

    def call(self, service, pose=None, opening=None, **_):
        self.pose = pose or self.pose
        self.openings += [opening] * (service == "gripper")
        return answered({})

    def receive(self):
        pass

    def reports(self):
        return [{"readings": dict(zip(pose_channels("arm"), self.pose, strict=True)) | {"finger": 1}}, {"code": 0}]


def test_it_follows_a_chunk_and_homes_by_pose(profile_path):
    profile, servo, clock = load_robot_profile(profile_path), PerfectServo(), SimulatedClock()
    controller = ArmController(profile, open_driver(profile, lambda _: servo, clock), clock)

    def run(duration_s):
        for _ in range(round(100 * duration_s)):
            clock.elapsed_ns += 10**7
            controller.watchdog.hear(Heartbeat(clock.stamp_ns()))
            controller.tick()

    run(0.5)
    controller.enable()
    run(0.1)
    deltas = np.tile([0, 0.01, 0, 0, 0, 0, 0], (8, 1))
    controller.take_chunk(clock.stamp_ns(), controller.arms.targets(deltas, controller.measured))
    run(1.5)
    np.testing.assert_allclose(servo.pose[:3], [0.3, 0.18, 0.2], atol=1e-4)
    assert set(servo.openings) == {0}
    controller.stop()
    controller.home()
    run(4)
    assert controller.mode == Mode.DISABLED
    np.testing.assert_allclose(servo.pose[:3], [0.35, 0, 0.25], atol=1e-3)


def test_servos_transport_carries_requests_and_readings(probe, profile_path, monkeypatch):
    """moveit_msgs cannot be installed, so standard types stand in for its two."""
    stand_ins = SimpleNamespace(ServoCommandType=Trigger, ServoStatus=DiagnosticStatus)
    monkeypatch.setattr(ros_transports, "vendor_messages", lambda _: stand_ins)
    profile, heard, readings = load_robot_profile(profile_path), {}, {}
    transport = ros_transports.ServoTransport(probe, profile, profile.robot.driver)
    assert transport.missing(["pause_servo"]) == [f"{probe.get_namespace()}/servo_node/pause_servo"]
    probe.create_service(SetBool, "servo_node/pause_servo", lambda request, _: SetBool.Response(success=request.data))
    probe.create_subscription(PoseStamped, "servo_node/pose_target_cmds", lambda pose: heard.update(pose=pose), 1)
    probe.create_subscription(Float64, "arm/gripper_command", lambda opening: heard.update(opening=opening.data), 1)
    tool = probe.create_publisher(PoseStamped, "tool", 1)
    probe.until(lambda: tool.get_subscription_count() and not transport.missing(["pause_servo"]))

    def exchange():
        tool.publish(pose_message(POSE, 0, "world"))
        transport.call("pose", pose=POSE)
        transport.call("gripper", opening=1.0)
        for report in transport.reports():
            readings.update(report["readings"])
        time.sleep(0.02)
        return readings and len(heard) == 2

    reply = transport.call("pause_servo", data=True)
    probe.until(reply.done)
    probe.until(exchange)
    assert reply.result() == {"success": True, "message": ""}
    assert list(readings.values()) == POSE
    assert (heard["pose"].header.frame_id, heard["pose"].pose.position.x, heard["opening"]) == ("link_base", 0.3, 1)
    assert heard["pose"].header.stamp.sec > 0


@pytest.mark.parametrize(("source", "x_m"), [("measured", 0.3), ("commanded", 0.5)])
def test_the_policy_node_starts_its_deltas_at_the_right_pose(probe, start, profile_path, tmp_path, source, x_m):
    checkpoint, stored = write_checkpoint(tmp_path / "c", state_size=7), load_robot_profile(profile_path).model_dump()
    stored["action"]["source"] = source
    (checkpoint / "anchor_align.json").write_text(json.dumps({"format_version": 1, "profile": stored}))
    bounds = {"q01": [0] * 7, "q99": [0] * 7}
    (checkpoint / "dataset_statistics.json").write_text(json.dumps({"still": {"action": bounds, "proprio": bounds}}))
    values = {
        "checkpoint": str(checkpoint),
        "profile": str(profile_path),
        "instruction": "wait",
        "startup_timeout_s": 60,
    }
    start(
        *NodeSpec("policy", python_module("anchor_align_ros.nodes.policy_node"), values).command(probe.get_namespace())
    )
    tool, command = probe.create_publisher(PoseStamped, "tool", 1), probe.create_publisher(JointState, "arm/command", 1)
    probe.connect()
    probe.until(lambda: tool.get_subscription_count() and (source == "measured" or command.get_subscription_count()))
    stamp_ns, names = probe.get_clock().now().nanoseconds, [f"command.{name}" for name in stored["action"]["channels"]]
    tool.publish(pose_message(POSE, stamp_ns, "world"))
    command.publish(joint_state_message(dict(zip(names, [0.5, 0.1, 0.2, 3, 0, 0, 1], strict=True)), stamp_ns))
    probe.joints.publish(joint_state_message({"finger": 1}, stamp_ns))
    for name, camera in probe.cameras.items():
        camera.publish(image_message(frame(0), stamp_ns, name))
    np.testing.assert_allclose(probe.chunk_for(stamp_ns).points[-1].positions[:3], [x_m, 0.1, 0.2], atol=1e-5)
