"""A whole twin: the tabletop, and one stand-in for each vendor process that the profile's driver talks to."""

from collections.abc import Callable
from typing import Any

from anchor_align_ros.robot.profile import RobotProfile
from sim_bridge.twins.audit import Audit
from sim_bridge.twins.servo import ServoTwin
from sim_bridge.twins.world import IMAGE_SIZE_PX, World
from sim_bridge.twins.xarm import XArmTwin
from sim_bridge.twins.yam import YamTwin

TWIN_PERIOD_S = 0.01


class Twin:
    """It has no clock of its own: it moves when it is stepped."""

    def __init__(
        self, profile: RobotProfile, steady_s: Callable[[], float], image_size_px: tuple[int, int] = IMAGE_SIZE_PX
    ):
        self.world = world = World(profile, image_size_px)
        self.audit = Audit(world, steady_s)
        settings = profile.robot.driver
        self.vendors: dict[str, Any] = {}  # by the name of the transport that each one replaces
        if settings.type == "yam":
            self.vendors = {
                name: YamTwin(world, index, self.audit) for index, name in enumerate(settings.can_interfaces)
            }
        else:
            self.vendors["xarm"] = xarm = XArmTwin(world, self.audit)
            if settings.type == "servo":
                self.vendors["servo"] = ServoTwin(world, xarm, self.audit)

    def reset(self, seed: int) -> None:
        self.world.reset(seed)
        for vendor in self.vendors.values():
            vendor.reset()
        self.audit.reset()

    def step(self) -> None:
        self.world.step(TWIN_PERIOD_S)
        for vendor in self.vendors.values():
            vendor.step(TWIN_PERIOD_S)

    def readings(self) -> dict[str, float]:
        """What the vendors publish on the state topic, and the true scene."""
        readings = self.world.scene_readings()
        for vendor in self.vendors.values():
            readings |= vendor.vendor_readings
        return readings
