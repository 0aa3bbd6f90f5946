"""One motion, from the driver's start to its stop. Every command goes out through here."""

import numpy as np

from anchor_align_ros.control.driver import Driver, Sent
from anchor_align_ros.control.limiter import Limiter
from anchor_align_ros.control.spaces import Space
from anchor_align_ros.control.watchdog import MotionWatchdog
from anchor_align_ros.robot.action_space import ArmState
from anchor_align_ros.robot.profile import RobotProfile


class Motion:
    def __init__(
        self,
        space: Space,
        watched_space: Space,
        profile: RobotProfile,
        driver: Driver,
        measured: ArmState,
        speed_share: float = 1,
    ):
        self.space, self._driver = space, driver
        start = space.command_of(driver.held(measured))
        self.limiter = Limiter(space, profile.limits, start, 1 / profile.playback.command_rate_hz, speed_share)
        self._watchdog = MotionWatchdog(watched_space, profile.limits, measured, is_stiff=driver.has_brakes)
        self._is_first = True
        self.is_followed = True  # in a dry run the arm stays behind, and that is no fault
        self.sent: Sent | None = None

    def step(self, target: np.ndarray, grippers: np.ndarray, measured: ArmState, now_s: float) -> bool:
        """Sends one command on the way to `target`. False if the target must wait for the arm."""
        limiter, arm = self.limiter, self.space.command_of(measured)
        self._watchdog.check_limits(measured, now_s)
        if self.is_followed:
            self._watchdog.check_following(limiter, arm, now_s)
        if not self._driver.is_ready():
            return False
        lead = limiter.lead(arm, target)
        if not self._is_first:  # the first command is where the arm stands
            limiter.follow(limiter.within_lead(arm, target, lead))
        self._is_first = False
        self._driver.send(limiter.command, grippers)
        self.sent = Sent(target, limiter.command, grippers)
        return lead <= 1
