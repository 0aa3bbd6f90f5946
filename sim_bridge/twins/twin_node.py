"""A twin in wall time: it stands where a robot's cameras and vendor processes would."""

import gc
import os
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from anchor_align_ros.drivers.link import LinkServer, domain_address
from anchor_align_ros.errors import GraphError
from anchor_align_ros.names import NEW_SCENE_SERVICE
from anchor_align_ros.nodes.messages import joint_state_message
from anchor_align_ros.nodes.parameters import declare_parameters, read_parameters
from anchor_align_ros.nodes.process import ros_node
from anchor_align_ros.robot.profile_files import load_robot_profile
from anchor_align_ros.signals import note_stop_signals
from sim_bridge.benchmark import environment_seed
from sim_bridge.twins.camera_feed import CameraFeed
from sim_bridge.twins.graph import TWIN_NODE, TwinParameters
from sim_bridge.twins.task import BLOCK_COLOURS
from sim_bridge.twins.twin import TWIN_PERIOD_S, Twin

_MAX_CATCH_UP_S = 0.1


class TwinNode(Node):
    """Its own link, `twin`, lets trials and benchmarks set scenes, inject faults and read the audit."""

    def __init__(self) -> None:
        super().__init__(TWIN_NODE)
        declare_parameters(self, TwinParameters, read_only=True)
        parameters = read_parameters(self, TwinParameters)
        profile = load_robot_profile(parameters.profile)
        self._twin = Twin(profile, time.monotonic, (parameters.image_width_px, parameters.image_height_px))
        self._lock, self._stamp_ns = threading.Lock(), self.get_clock().now().nanoseconds
        self._feed = CameraFeed(self, self._twin.world, self._lock, lambda: self._stamp_ns)
        self._seed, self._episode = parameters.seed, 0
        self._video_file = Path(parameters.video_file) if parameters.video_file else None
        self._set_scene(0)
        self._state = self.create_publisher(JointState, profile.state.topic, 10)
        self.create_service(Trigger, NEW_SCENE_SERVICE, self._on_new_scene)
        self._vendors = [
            LinkServer(domain_address(f"twin/{name}"), vendor.handle, lock=self._lock)
            for name, vendor in self._twin.vendors.items()
        ]
        self._control = LinkServer(domain_address(TWIN_NODE), self._handle, exclusive=False, lock=self._lock)

    def _set_scene(self, episode: int) -> str:
        self._episode = episode
        self._twin.reset(environment_seed(self._seed, 0, episode))
        self._feed.reset()
        return self._twin.world.layout.instruction

    def _on_new_scene(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        with self._lock:
            response.success, response.message = True, self._set_scene(self._episode + 1)
        return response

    def _handle(self, service: str, request: dict[str, Any]) -> dict[str, Any]:
        twin = self._twin
        if service == "scene":
            self._feed.video_file = self._video_file
            return {"instruction": self._set_scene(request["episode"])}
        if service == "inject":
            part = (twin.vendors | {"cameras": self._feed, "arm": twin.world.arms[0]})[request["part"]]
            if callable(member := getattr(part, request["member"])):
                member(*request["values"])
            else:
                setattr(part, request["member"], *request["values"])
        return {
            "now_s": time.monotonic(),
            "solved": [colour for colour in BLOCK_COLOURS if twin.world.is_solved(colour)],
            "violations": dict(twin.audit.violations),
            "commands": twin.audit.commands,
            "last_command_s": twin.audit.last_command_s,
            "stops_s": twin.audit.stops_s,
            "joint_speed_rad_s": max(float(np.abs(arm.joint_speeds).max()) for arm in twin.world.arms),
            "closed_at_rad": [getattr(vendor, "closed_at_rad", None) for vendor in twin.vendors.values()],
            "published_s": list(self._feed.published_s),
        }

    def serve(self) -> None:
        signals, stop, executor = note_stop_signals(), threading.Event(), SingleThreadedExecutor()
        executor.add_node(self)
        threads = [
            threading.Thread(target=self._feed.run, args=(stop,), daemon=True),
            threading.Thread(target=self._spin, args=(executor, stop), daemon=True),
        ]
        for thread in threads:
            thread.start()
        for server in (*self._vendors, self._control):
            server.start()
        domain = os.environ.get("ROS_DOMAIN_ID", "0")
        self.get_logger().info(
            f"To reach this graph: export ROS_DOMAIN_ID={domain} ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST"
        )
        gc.freeze()
        due_s = time.monotonic()
        try:
            # Hardware outlives the arm node, which may still have to park.
            while not signals or any(server.clients for server in self._vendors):
                if not all(thread.is_alive() for thread in threads):
                    raise GraphError("The twin's cameras or services have failed. See the error above.")
                due_s = max(due_s + TWIN_PERIOD_S, time.monotonic() - _MAX_CATCH_UP_S)
                time.sleep(max(due_s - time.monotonic(), 0))
                self._step()
        finally:
            stop.set()
            executor.wake()
            for thread in threads:
                thread.join()
            executor.shutdown()

    def _step(self) -> None:
        with self._lock:
            self._twin.step()
            self._stamp_ns, readings = self.get_clock().now().nanoseconds, self._twin.readings()
        self._state.publish(joint_state_message(readings, self._stamp_ns))

    def _spin(self, executor: SingleThreadedExecutor, stop: threading.Event) -> None:
        while not stop.is_set():
            executor.spin_once(timeout_sec=1)


def main() -> None:
    with ros_node(TwinNode) as node:
        node.serve()


if __name__ == "__main__":
    main()
