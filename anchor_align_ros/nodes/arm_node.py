"""The arm node: action chunks in, limited commands out. It starts disabled."""

import gc
import math
import signal
import time
from functools import partial
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from anchor_align_ros.control.controller import NEVER_MOVED, ArmController, Mode
from anchor_align_ros.control.motion_log import MotionLog
from anchor_align_ros.drivers.choice import open_driver
from anchor_align_ros.drivers.link import LinkTransport, domain_address
from anchor_align_ros.drivers.moveit_planner import PLANNER_LINK, MoveItPlanner
from anchor_align_ros.drivers.transport import Transport
from anchor_align_ros.errors import ArmFault, InputError
from anchor_align_ros.names import ARM_NODE, ARM_SERVICES, HEARTBEAT_TOPIC
from anchor_align_ros.nodes.arm_outputs import ArmOutputs
from anchor_align_ros.nodes.heartbeat import read_heartbeat
from anchor_align_ros.nodes.messages import chunk_actions
from anchor_align_ros.nodes.parameters import declare_parameters, read_parameters
from anchor_align_ros.nodes.process import ros_node
from anchor_align_ros.nodes.robot_graph import made_output_folder
from anchor_align_ros.nodes.robot_options import ArmParameters
from anchor_align_ros.nodes.ros_transports import ServoTransport, XArmTransport
from anchor_align_ros.observation.streams import stamp_ns_of
from anchor_align_ros.robot.profile_files import load_robot_profile
from anchor_align_ros.signals import note_stop_signals

_ECHO_S = 1.5  # launchers pass a signal on, so the first comes more than once
_STILL_HOLDING = (
    "An arm that has torque is still held by its worker. Run again and park it, or stand by it and run "
    "`pkill -f yam_worker`, which parks it slowly and without checks."
)


class ArmNode(Node):
    """One thread does everything, so no request ever lands in the middle of a tick."""

    def __init__(self) -> None:
        super().__init__(ARM_NODE)
        declare_parameters(self, ArmParameters, read_only=True)
        parameters = read_parameters(self, ArmParameters)
        self._profile = profile = load_robot_profile(parameters.profile)
        folder = made_output_folder(parameters.out)
        open_transport = self._twin_transport if parameters.sim else partial(self._vendor_transport, folder)
        has_planner = profile.robot.homing == "moveit" and not parameters.sim
        planner = MoveItPlanner(LinkTransport(domain_address(PLANNER_LINK)), self) if has_planner else None
        self._controller = ArmController(
            profile, open_driver(profile, open_transport, self), self, parameters.dry_run, planner
        )
        self._leaves_worker = not (parameters.sim or self._controller.driver.has_brakes)
        self._log = MotionLog(folder / "motion.jsonl", profile)
        self._outputs = ArmOutputs(self, self._controller, self._log, parameters.sim)

        self.create_subscription(JointTrajectory, profile.action.topic, self._on_chunk, 1)
        self.create_subscription(DiagnosticStatus, HEARTBEAT_TOPIC, self._on_heartbeat, 1)
        for request in ARM_SERVICES:
            self.create_service(Trigger, f"{ARM_NODE}/{request}", partial(self._on_request, request))
        # rcl skips the periods that a timer has missed, so a stall brings no burst.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(1 / profile.playback.command_rate_hz, self._tick, clock=steady)

    def steady_s(self) -> float:
        return time.monotonic()

    def stamp_ns(self) -> int:
        return self.get_clock().now().nanoseconds

    def _twin_transport(self, name: str) -> Transport:
        return LinkTransport(domain_address(f"twin/{name}"))

    def _vendor_transport(self, folder: Path, name: str) -> Transport:
        robot = self._profile.robot
        if robot.driver.type == "yam":
            from anchor_align_ros.drivers.yam_process import YamWorkerTransport

            arm = robot.arms[robot.driver.can_interfaces.index(name)]
            return YamWorkerTransport(name, robot.driver.python, [list(arm.home), list(arm.park or ())], folder)
        if robot.driver.type == "xarm":
            return XArmTransport(self, robot.driver.namespace)
        if name == "servo":
            return ServoTransport(self, self._profile, robot.driver)
        return XArmTransport(self, robot.driver.xarm_namespace or "")

    def _on_chunk(self, message: JointTrajectory) -> None:
        arrived_s, action = time.monotonic(), self._profile.action
        try:
            targets = chunk_actions(message, action.channels)
            if message.header.frame_id != action.frame:
                raise InputError(f"A chunk is in the frame {message.header.frame_id!r}, and not in {action.frame!r}.")
        except InputError as error:
            self._controller.refuse_chunk(str(error))
            return
        self._controller.take_chunk(stamp_ns_of(message), targets)
        self._outputs.count_chunk(stamp_ns_of(message), targets, arrived_s)

    def _on_heartbeat(self, message: DiagnosticStatus) -> None:
        self._controller.watchdog.hear(read_heartbeat(message))

    def _on_request(self, request: str, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        try:
            if request not in ("stop", "close") and self._outputs.rivalry:
                raise ArmFault(self._outputs.rivalry)
            getattr(self._controller, request)()
            response.success, response.message = True, str(self._controller.mode)
        except ArmFault as refusal:
            response.message = str(refusal)
        self._outputs.publish(None)
        return response

    def _tick(self) -> None:
        self._outputs.publish(self._controller.tick())

    def serve(self) -> None:
        """Until it is closed, by its service or by a signal."""
        signals, controller, executor = note_stop_signals(), self._controller, SingleThreadedExecutor()
        executor.add_node(self)
        gc.freeze()  # or a full collection of all that was imported would stall a tick
        closed_s = math.inf
        try:
            while controller.mode != Mode.CLOSED:
                if signals:
                    closed_s = min(closed_s, time.monotonic())
                    controller.close()
                    if signals.pop(0) == signal.SIGINT and time.monotonic() - closed_s > _ECHO_S:
                        controller.stop()  # under `ros2 launch`, Ctrl-C is the only key there is
                executor.spin_once()
        finally:
            controller.stop()  # whatever went wrong, a moving arm is told to stop
            self._log.close()
            executor.shutdown()
        if controller.farewell and (controller.farewell != NEVER_MOVED or self._leaves_worker):  # a twin starts at home
            raise ArmFault(f"{controller.farewell} {_STILL_HOLDING if self._leaves_worker else ''}".strip())


def main() -> None:
    with ros_node(ArmNode) as node:
        node.serve()


if __name__ == "__main__":
    main()
