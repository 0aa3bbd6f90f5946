"""Makes the driver that a profile names. Only that one is imported."""

from collections.abc import Callable

from anchor_align_ros.control.driver import Clock, Driver
from anchor_align_ros.drivers.transport import Transport
from anchor_align_ros.robot.action_space import ActionSpace
from anchor_align_ros.robot.profile import RobotProfile


def open_driver(profile: RobotProfile, open_transport: Callable[[str], Transport], clock: Clock) -> Driver:
    """`open_transport` takes `xarm`, `servo`, or a YAM's CAN interface."""
    arms, settings = ActionSpace(profile), profile.robot.driver
    if settings.type == "xarm":
        from anchor_align_ros.drivers.xarm import XArmDriver

        return XArmDriver(arms, open_transport("xarm"), clock)
    if settings.type == "servo":
        from anchor_align_ros.drivers.servo import ServoDriver

        gripper = open_transport("xarm") if settings.xarm_namespace else None
        return ServoDriver(arms, open_transport("servo"), gripper, clock)
    from anchor_align_ros.drivers.yam import YamDriver

    return YamDriver(arms, [open_transport(name) for name in settings.can_interfaces], clock)
