"""The arm node's controller and our driver on a twin, in simulated time."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

import numpy as np

from anchor_align_ros.control.controller import ArmController, Mode
from anchor_align_ros.control.driver import Sent
from anchor_align_ros.control.homing import Planner
from anchor_align_ros.control.watchdog import Heartbeat
from anchor_align_ros.drivers.choice import open_driver
from anchor_align_ros.drivers.link import reply_of
from anchor_align_ros.drivers.transport import Fields
from anchor_align_ros.errors import ArmFault
from anchor_align_ros.inference.robot_policy import command_readings
from anchor_align_ros.observation.streams import NS_PER_S
from anchor_align_ros.robot.profile import RobotProfile
from sim_bridge.twins.twin import TWIN_PERIOD_S, Twin
from sim_bridge.twins.world import IMAGE_SIZE_PX


class SimulatedClock:
    def __init__(self) -> None:
        self.elapsed_ns = self.offset_ns = 0

    def steady_s(self) -> float:
        return self.elapsed_ns / NS_PER_S

    def stamp_ns(self) -> int:
        return self.elapsed_ns + self.offset_ns


class LocalTransport:
    """Requests are answered at once, unless the vendor is frozen."""

    def __init__(self, vendor: Any):
        self.is_frozen = False
        self._vendor = vendor
        self._waiting: deque[tuple[Future[Fields], str, Fields]] = deque()

    def missing(self, services: Iterable[str]) -> list[str]:
        return []

    def call(self, service: str, **request: Any) -> Future[Fields]:
        reply: Future[Fields] = Future()
        self._waiting.append((reply, service, request))
        self.receive()
        return reply

    def receive(self) -> None:
        while self._waiting and not self.is_frozen:
            reply, service, request = self._waiting.popleft()
            fields = reply_of(self._vendor.handle, service, request)
            if not reply.cancelled():
                reply.set_result(fields)

    def reports(self) -> list[Fields]:
        self.receive()
        return self._vendor.handle("reports", {})["reports"]


class Cell:
    def __init__(
        self,
        profile: RobotProfile,
        seed: int = 0,
        dry_run: bool = False,
        planner: Planner | None = None,
        image_size_px: tuple[int, int] = IMAGE_SIZE_PX,
    ):
        self.profile, self.clock = profile, SimulatedClock()
        self.twin = Twin(profile, self.clock.steady_s, image_size_px)
        self.twin.reset(seed)
        self.transports = {name: LocalTransport(vendor) for name, vendor in self.twin.vendors.items()}
        driver = open_driver(profile, self.transports.__getitem__, self.clock)
        self.controller = ArmController(profile, driver, self.clock, dry_run, planner)
        self.has_cameras = True  # whether the policy's heartbeat says that it sees
        self.targets_are_commands = False
        self.sent: Sent | None = None
        self._period_ns = round(NS_PER_S / profile.playback.command_rate_hz)
        self._twin_ns = 0
        self._chunks: deque[tuple[int, int, np.ndarray]] = deque()

    def tick(self) -> None:
        self.clock.elapsed_ns += self._period_ns
        while self._twin_ns < self.clock.elapsed_ns:
            self._twin_ns += round(TWIN_PERIOD_S * NS_PER_S)
            self.twin.step()
        if self.has_cameras:
            self.controller.watchdog.hear(
                Heartbeat(self.clock.stamp_ns(), targets_are_commands=self.targets_are_commands)
            )
        while self._chunks and self._chunks[0][0] <= self.clock.elapsed_ns:
            self.controller.take_chunk(*self._chunks.popleft()[1:])
        self.sent = self.controller.tick()

    def run(self, duration_s: float, each_tick: Callable[[], None] = lambda: None) -> None:
        for _ in range(round(duration_s * NS_PER_S / self._period_ns)):
            self.tick()
            each_tick()

    def run_while(self, *modes: Mode) -> None:
        """Every mode that waits has a timeout of its own."""
        while self.controller.mode in modes:
            self.tick()

    def connect(self) -> None:
        self.run_while(Mode.CONNECTING)
        self.run(0.3)  # a YAM sags into its hold

    def enable(self) -> None:
        self.controller.enable()
        self.run_while(Mode.STARTING)
        if self.controller.fault:
            raise ArmFault(self.controller.fault)

    def readings(self) -> dict[str, float]:
        """All that a live graph would have on its state and command topics."""
        return self.twin.readings() | self.controller.driver.unpublished_readings() | self._commanded()

    def _commanded(self) -> dict[str, float]:
        commanded = self.controller.commanded()
        return command_readings(self.controller.arms, commanded) if commanded else {}

    def send_chunk(self, targets: np.ndarray, latency_s: float = 0) -> None:
        """A chunk for this moment's observation, which arrives after the latency."""
        self._chunks.append((self.clock.elapsed_ns + round(latency_s * NS_PER_S), self.clock.stamp_ns(), targets))
