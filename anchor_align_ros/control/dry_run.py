"""A driver that reads a real arm and never commands it."""

import numpy as np

from anchor_align_ros.control.driver import CommandKind, Driver, Steps
from anchor_align_ros.robot.action_space import ArmState


class DryRun:
    sag_rad = 0.0

    def __init__(self, driver: Driver):
        self._driver = driver
        self.takes_poses, self.has_brakes = driver.takes_poses, driver.has_brakes
        self.warning: str | None = "This is a dry run: nothing is sent to the arm."

    def connect(self) -> Steps:
        return self._driver.connect()

    def read(self) -> ArmState:
        return self._driver.read()

    def held(self, measured: ArmState) -> ArmState:
        return measured

    def unpublished_readings(self) -> dict[str, float]:
        return self._driver.unpublished_readings()

    def start(self, kind: CommandKind) -> Steps:
        yield

    def is_ready(self) -> bool:
        return True

    def send(self, command: np.ndarray, grippers: np.ndarray) -> None:
        pass

    def stop(self) -> None:
        pass

    def is_stopped(self) -> bool:
        return True

    def recover(self) -> Steps:
        yield

    def close(self, may_fall: bool) -> Steps:
        return self._driver.close(may_fall)
