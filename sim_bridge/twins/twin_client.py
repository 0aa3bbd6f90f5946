"""Runs trials on a twin's running graph, as an operator would."""

import math
from typing import Any

from anchor_align_ros.drivers.link import LinkTransport, domain_address
from anchor_align_ros.errors import ArmFault, GraphError
from anchor_align_ros.nodes.arm_client import ArmClient
from sim_bridge.twins.graph import TWIN_NODE

_PATIENCE_S = 60.0


class TwinClient:
    def __init__(self, client: ArmClient):
        self.client, self._link = client, LinkTransport(domain_address(TWIN_NODE))

    def wait_until_up(self, policy_timeout_s: float = math.inf) -> None:
        client = self.client
        client.wait_for("the twin", lambda: not self._link.missing([]), _PATIENCE_S)
        client.wait_for("the arm", lambda: client.mode in ("disabled", "fault"), _PATIENCE_S)
        client.wait_for("the policy", lambda: client.policy_state == "observing", policy_timeout_s)

    def ask(self, service: str = "status", **request: Any) -> dict[str, Any]:
        reply = self._link.call(service, **request)
        self._link.receive(_PATIENCE_S)
        if not reply.done() or "error" in reply.result():
            raise GraphError(f"The twin did not answer {service}: {reply.done() and reply.result()['error']}.")
        return reply.result()

    def begin_trial(self, episode: int, instruction: str | None = None) -> str:
        """Sets the scene, clears any fault, and enables the arm. Gives the instruction."""
        client = self.client
        client.request("stop")
        scene = self.ask("scene", episode=episode)
        instruction = instruction or scene["instruction"]
        client.until(lambda: False, 0.3)  # so that every reading is of the new scene
        client.instruct(instruction)
        trial = client.arm["trial"]
        client.wait_for("the arm to start", lambda: self._has_started_after(trial), _PATIENCE_S)
        return instruction

    def _has_started_after(self, trial: str) -> bool:
        """Takes the next step towards it."""
        try:
            if request := {"fault": "clear", "disabled": "enable"}.get(self.client.mode):
                self.client.request(request)
        except ArmFault:  # the policy has yet to see the new scene
            pass
        return self.client.until(lambda: self.client.arm["trial"] != trial, 0.05)

    def play_trial(self, colour: str | None, time_limit_s: float) -> bool:
        """Until the block is on the plate, the arm stops, or time is up."""
        client = self.client
        while client.mode == "running" and float(client.arm["trial.duration_s"]) < time_limit_s:
            if colour in self.ask()["solved"]:
                return True
            client.until(lambda: False, 0.1)
        return False

    def close(self) -> None:
        self._link.close()
