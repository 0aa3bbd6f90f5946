"""A real rclpy node that stands where a robot's drivers and an operator would."""

import time

from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image, JointState
from trajectory_msgs.msg import JointTrajectory

from anchor_align_ros.nodes.messages import image_message, joint_state_message
from anchor_align_ros.observation.streams import stamp_ns_of
from anchor_align_ros.robot.profile_files import load_profile

from small_checkpoint import STATE, images

PROFILE = load_profile("libero")
PATIENCE_S = 60  # only ends a test that would hang


class Probe(Node):
    def __init__(self, namespace):
        super().__init__("probe", namespace=namespace)
        self.chunks, self.status, self.facts = [], None, {}
        self.cameras = {}
        self.joints = self.create_publisher(JointState, "joint_states", 30)
        self.create_subscription(JointTrajectory, "action_chunk", self.chunks.append, 100)
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self._spinner = SingleThreadedExecutor()
        self._spinner.add_node(self)

    def _on_diagnostics(self, message):
        if message.status[0].name == f"{self.get_namespace()}/policy":
            self.status = message.status[0]
            self.facts = {pair.key: pair.value for pair in self.status.values}

    def add_camera(self, name, qos=30, message_type=Image, suffix=""):
        self.cameras[name] = self.create_publisher(message_type, f"cameras/{name}/color/image_raw{suffix}", qos)

    def connect(self):
        """Adds the cameras that the test has not, and waits until the policy node listens to all of them."""
        for name in set(PROFILE.camera_names) - set(self.cameras):
            self.add_camera(name)
        publishers = [self.joints, *self.cameras.values()]
        self.until(lambda: all(publisher.get_subscription_count() for publisher in publishers))
        self.next_status()

    def observe(self, frames=None, state=STATE, make_image=image_message):
        stamp_ns = self.get_clock().now().nanoseconds
        self.joints.publish(joint_state_message(dict(zip(PROFILE.state.channels, state, strict=False)), stamp_ns))
        for name, frame in (frames or images()).items():
            self.cameras[name].publish(make_image(frame, stamp_ns, name))
        return stamp_ns

    def chunk_for(self, stamp_ns):
        return self.until(lambda: next((chunk for chunk in self.chunks if stamp_ns_of(chunk) == stamp_ns), None))

    def until(self, condition):
        deadline_s = time.monotonic() + PATIENCE_S
        while not (result := condition()):
            assert time.monotonic() < deadline_s, f"gave up waiting; the node last said {self.status}"
            self._spinner.spin_once(timeout_sec=0.02)
        return result

    def next_status(self):
        """One that was certainly made after this call began."""
        for _ in range(2):
            self.status = None
            self.until(lambda: self.status)
        return self.status

    def call(self, service_type, name, node="policy", **request):
        client = self.create_client(service_type, f"{node}/{name}")
        self.until(client.service_is_ready)
        reply = client.call_async(service_type.Request(**request))
        self.until(reply.done)
        self.destroy_client(client)
        return reply.result()

    def set(self, name, value):
        change = Parameter(name, value=value).to_parameter_msg()
        return self.call(SetParameters, "set_parameters", parameters=[change]).results[0]

    def transition(self, label):
        return self.call(ChangeState, "change_state", transition=Transition(label=label)).success
