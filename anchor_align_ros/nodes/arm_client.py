"""An operator's side of a running robot graph, for the console, trials and benchmarks."""

import time
from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger

from anchor_align_ros.episode_log import EpisodeLog
from anchor_align_ros.errors import ArmFault, GraphError
from anchor_align_ros.names import (
    ARM_NODE,
    ARM_SERVICES,
    DIRECTION_TOPIC,
    HEARTBEAT_TOPIC,
    NEW_SCENE_SERVICE,
    POLICY_NODE,
    STATUS_TOPIC,
)
from anchor_align_ros.nodes.messages import facts_of
from anchor_align_ros.nodes.robot_graph import made_output_folder
from anchor_align_ros.nodes.robot_options import ConsoleParameters
from anchor_align_ros.robot.profile import RobotProfile

_REPLY_TIMEOUT_S = 5.0
_SILENCE_S = 1.0
_STOP_ATTEMPTS = 50


class ArmClient:
    """`arm` and `policy` are the facts that each node last published."""

    def __init__(self, node: Node):
        self.node = node
        self.arm: dict[str, str] = {}
        self.policy: dict[str, str] = {}
        self._arm_heard_s = self._policy_heard_s = -_SILENCE_S
        node.create_subscription(DiagnosticStatus, STATUS_TOPIC, self._on_status, 10)
        node.create_subscription(DiagnosticStatus, HEARTBEAT_TOPIC, self._on_heartbeat, 1)
        self.direction = ""  # what the policy last said and commanded
        node.create_subscription(DiagnosticStatus, DIRECTION_TOPIC, self._on_direction, 1)
        self._triggers = {name: node.create_client(Trigger, f"{ARM_NODE}/{name}") for name in ARM_SERVICES}
        self._triggers["new_scene"] = node.create_client(Trigger, NEW_SCENE_SERVICE)
        self._set_parameters = node.create_client(SetParameters, f"{POLICY_NODE}/set_parameters")
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)

        def stop_executor() -> None:  # no bound method, whose weak reference rclpy would try to remove twice
            self._executor.shutdown()

        node.context.on_shutdown(stop_executor)

    def _on_status(self, status: DiagnosticStatus) -> None:
        self.arm, self._arm_heard_s = facts_of(status), time.monotonic()

    def _on_heartbeat(self, status: DiagnosticStatus) -> None:
        self.policy, self._policy_heard_s = facts_of(status) | {"state": status.message}, time.monotonic()

    def _on_direction(self, status: DiagnosticStatus) -> None:
        self.direction = status.message

    @property
    def mode(self) -> str:
        return self.arm["mode"] if time.monotonic() - self._arm_heard_s < _SILENCE_S else "absent"

    @property
    def policy_state(self) -> str:
        return self.policy["state"] if time.monotonic() - self._policy_heard_s < _SILENCE_S else "loading or absent"

    def spin(self, timeout_s: float = 0.01) -> None:
        self._executor.spin_once(timeout_sec=timeout_s)

    def until(self, condition: Callable[[], object], timeout_s: float) -> bool:
        deadline_s = time.monotonic() + timeout_s
        while not condition():
            if time.monotonic() > deadline_s:
                return False
            self.spin()
        return True

    def wait_for(self, event: str, condition: Callable[[], object], timeout_s: float) -> None:
        if not self.until(condition, timeout_s):
            raise GraphError(
                f"Waited {timeout_s:g} s for {event}. The arm is {self.mode}, and the policy {self.policy_state}. "
                f"{self.arm.get('fault', '')}".strip()
            )

    def offers(self, name: str) -> bool:
        return self._triggers[name].service_is_ready()

    def request(self, name: str) -> str:
        """Raises ArmFault with the node's reason if it refuses."""
        reply = self._call(self._triggers[name], Trigger.Request())
        if not reply.success:
            raise ArmFault(reply.message)
        return reply.message

    def instruct(self, instruction: str) -> None:
        change = Parameter("instruction", value=instruction).to_parameter_msg()
        [result] = self._call(self._set_parameters, SetParameters.Request(parameters=[change])).results
        if not result.successful:
            raise ArmFault(result.reason)
        self.until(lambda: self.policy.get("instruction") == instruction, _SILENCE_S)

    def _call(self, client: Any, request: Any) -> Any:
        # A stop goes out whatever discovery believes, and again until it is answered: DDS can lose an early request.
        attempts = _STOP_ATTEMPTS if client is self._triggers["stop"] else 1
        if attempts == 1:
            self.until(client.service_is_ready, _SILENCE_S)
        replies: list[Any] = []
        for _ in range(attempts):
            replies.append(client.call_async(request))
            if self.until(lambda: any(reply.done() for reply in replies), _REPLY_TIMEOUT_S / attempts):
                return next(reply.result() for reply in replies if reply.done())
        raise GraphError(f"Nothing answers {client.srv_name}.")


class Trials:
    """Each enable is one trial. It is recorded once someone has judged it."""

    def __init__(self, client: ArmClient, profile: RobotProfile, parameters: ConsoleParameters):
        self.log = EpisodeLog(made_output_folder(parameters.out))
        self.successes = self.count = 0
        self._client, self._profile, self._parameters = client, profile, parameters
        self._judged = "0"
        self._trial: dict[str, str] = {}

    def follow(self) -> None:
        """Notes the instruction and the fault of the last trial, which may have changed by the time it is judged."""
        arm = self._client.arm
        if arm.get("trial", "0") != self._trial.get("trial", "0"):
            self._trial = {"trial": arm["trial"], "instruction": self._client.policy.get("instruction", "")}
        if self._trial and arm["mode"] != "running":
            self._trial.setdefault("fault", arm["fault"])

    def judge(self, success: bool) -> None:
        """Stops the arm first."""
        client = self._client
        client.request("stop")
        client.wait_for("the arm to stop", lambda: client.mode not in ("starting", "running"), _REPLY_TIMEOUT_S)
        self.follow()
        if self._trial.get("trial", "0") == self._judged:
            raise ArmFault("There is no new trial to judge. Enable the arm to start one.")
        duration_s = float(client.arm["trial.duration_s"])
        self.log.add(
            {
                "task": 0,
                "episode": self.log.count,
                "seed": self._parameters.seed,
                "instruction": self._trial["instruction"],
                "success": success,
                "steps": round(duration_s * self._profile.rate_hz),
                "trajectory_sha256": client.arm["trial.sha256"],
                "fault": self._trial["fault"] or None,
                "duration_s": duration_s,
                "profile": self._profile.name,
                "checkpoint": self._parameters.checkpoint,
                "sim": client.arm["sim"] == "True",
                "dry_run": client.arm["dry_run"] == "True",
                "ended_at": time.strftime("%Y-%m-%dT%H:%M:%S%z"),
            }
        )
        self._judged, self.count, self.successes = self._trial["trial"], self.count + 1, self.successes + success
