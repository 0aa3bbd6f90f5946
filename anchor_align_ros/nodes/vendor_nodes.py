"""Other people's nodes that a robot's graph starts."""

import os
from pathlib import Path

from anchor_align_ros.config_files import CONFIG_FOLDER
from anchor_align_ros.errors import InputError, needs_extra, unknown
from anchor_align_ros.nodes.graph import NodeSpec, python_module
from anchor_align_ros.robot.fields import distinct
from anchor_align_ros.robot.profile import Profile, RobotProfile

_COLOUR_TOPICS = ("color/image_raw", "color/image_rect_raw")
_COLOUR_PROFILE = "640x480x30"
_UNUSED_STREAMS = ("depth", "infra", "infra1", "infra2", "gyro", "accel")


def _executable(package: str, name: str, advice: str) -> str:
    with needs_extra("ros-wheels"):
        from ament_index_python import PackageNotFoundError, get_package_prefix

    try:
        path = Path(get_package_prefix(package), "lib", package, name)
    except (PackageNotFoundError, OSError):  # the second, if no ROS is sourced
        path = None
    if path is None or not os.access(path, os.X_OK):
        raise InputError(f"The ROS package {package} is not in this environment. {advice}")
    return str(path)


def xarm_driver(profile: Profile, robot_ip: str) -> NodeSpec:
    """It starts the vendor's node itself, because the vendor's launch file takes no file of parameters."""
    settings = profile.robot.driver if isinstance(profile, RobotProfile) else None
    if settings is None or settings.type != "xarm":
        kind = settings.type if settings else "none"
        raise InputError(f"robot_ip is for the xarm driver, and {profile.name!r} uses {kind}. Leave it out.")
    executable = _executable("xarm_api", "xarm_driver_node", "Build xarm_ros2, and source its workspace.")
    parameter_file = ("--ros-args", "--params-file", str(CONFIG_FOLDER / "xarm_driver.yaml"), "--")
    program = (*python_module("anchor_align_ros.nodes.linger"), executable, *parameter_file)
    return NodeSpec("ufactory_driver", program, {"robot_ip": robot_ip, "hw_ns": settings.namespace.strip("/")})


def realsense_cameras(profile: Profile, serials: str | None) -> list[NodeSpec]:
    """A camera without a serial number is left to whoever already publishes it."""
    chosen = {camera.name: camera.serial for camera in profile.cameras} | _parse_serials(profile, serials)
    try:
        distinct(tuple(filter(None, chosen.values())))
    except ValueError as error:
        raise InputError(f"The serial number {error}. Give each camera its own.") from None
    return [_realsense(camera.topic, serial) for camera in profile.cameras if (serial := chosen[camera.name])]


def _parse_serials(profile: Profile, text: str | None) -> dict[str, str]:
    serials = {}
    for pair in text.split(",") if text else ():
        name, _, serial = (part.strip().removeprefix("_") for part in pair.partition("="))
        if not (serial.isascii() and serial.isalnum()) or name in serials:
            raise InputError(f"serials has {pair!r}. Name each camera once, as in primary=0123,wrist=0456.")
        if name not in profile.camera_names:
            raise unknown("camera", name, profile.camera_names)
        serials[name] = serial
    return serials


def _realsense(topic: str, serial: str) -> NodeSpec:
    *namespace, name, kind, image = ["", "", *topic.strip("/").split("/")]
    if not name or f"{kind}/{image}" not in _COLOUR_TOPICS:
        raise InputError(f"A RealSense cannot publish {topic}. Use <namespace>/<name>/{' or '.join(_COLOUR_TOPICS)}.")
    executable = _executable("realsense2_camera", "realsense2_camera_node", "Install ros-jazzy-realsense2-camera.")
    parameters: dict[str, str | bool] = {
        "serial_no": f"_{serial}",  # the node strips the underscore, which keeps the digits text
        "camera_name": name,
        "enable_color": True,
        "rgb_camera.color_profile": _COLOUR_PROFILE,
        "depth_module.color_profile": _COLOUR_PROFILE,  # a D405's colour comes from its depth module
        **{f"enable_{stream}": False for stream in _UNUSED_STREAMS},
    }
    return NodeSpec(name, (executable,), parameters, namespace="/" + "/".join(filter(None, namespace)))


def rviz(profile: RobotProfile) -> NodeSpec:
    executable = _executable("rviz2", "rviz2", "Install ros-jazzy-rviz2, or leave out rviz.")
    program = executable, "-d", str(CONFIG_FOLDER / "robot.rviz"), "-f", profile.action.frame
    return NodeSpec("rviz", program, on_exit="carry_on")
