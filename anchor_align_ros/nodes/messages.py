"""Arrays to ROS messages and back.

rclpy silently sends an int or a numpy.float32 in a float field as about zero, so every number is converted
here and nowhere else.
"""

import array
from collections.abc import Mapping, Sequence

import numpy as np
from builtin_interfaces.msg import Duration, Time
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion
from numpy.typing import ArrayLike
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from anchor_align_ros.errors import InputError
from anchor_align_ros.observation.streams import NS_PER_S
from anchor_align_ros.robot.profile import Profile

# In lockstep a message is sent once and waited for, so it must outlive a subscriber's slow discovery.
LOCKSTEP_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def time_message(stamp_ns: int) -> Time:
    return Time(sec=stamp_ns // NS_PER_S, nanosec=stamp_ns % NS_PER_S)


def _floats(values: ArrayLike) -> array.array:
    return array.array("d", np.asarray(values, dtype=np.float64).tobytes())


def image_message(rgb: np.ndarray, stamp_ns: int, frame: str) -> Image:
    height, width, _ = rgb.shape
    return Image(
        header=Header(stamp=time_message(stamp_ns), frame_id=frame),
        height=height,
        width=width,
        encoding="rgb8",
        step=3 * width,
        data=array.array("B", rgb.tobytes()),  # any other type is copied value by value, 100 times slower
    )


def joint_state_message(positions: Mapping[str, float], stamp_ns: int) -> JointState:
    return JointState(
        header=Header(stamp=time_message(stamp_ns)), name=list(positions), position=_floats([*positions.values()])
    )


def point_message(position_m: ArrayLike) -> Point:
    x, y, z = _floats(position_m)
    return Point(x=x, y=y, z=z)


def pose_message(pose: ArrayLike, stamp_ns: int, frame: str) -> PoseStamped:
    *position_m, x, y, z, w = _floats(pose)
    return PoseStamped(
        header=Header(stamp=time_message(stamp_ns), frame_id=frame),
        pose=Pose(position=point_message(position_m), orientation=Quaternion(x=x, y=y, z=z, w=w)),
    )


def trajectory_message(rows: ArrayLike, names: Sequence[str], step_s: float, header: Header) -> JointTrajectory:
    """A point's time is when its step should be complete."""
    points = []
    for step, row in enumerate(np.asarray(rows), start=1):
        seconds, nanoseconds = divmod(round(step * step_s * NS_PER_S), NS_PER_S)
        end = Duration(sec=seconds, nanosec=nanoseconds)
        points.append(JointTrajectoryPoint(positions=_floats(row), time_from_start=end))
    return JointTrajectory(header=header, joint_names=list(names), points=points)


def chunk_message(actions: np.ndarray, stamp_ns: int, profile: Profile) -> JointTrajectory:
    """`stamp_ns` is the observation's time."""
    header = Header(stamp=time_message(stamp_ns), frame_id=profile.action.frame)
    return trajectory_message(actions, profile.action.channels, 1 / profile.rate_hz, header)


def status_message(level: bytes, name: str, text: str, facts: Mapping[str, object]) -> DiagnosticStatus:
    values = [KeyValue(key=key, value=str(value)) for key, value in facts.items()]
    return DiagnosticStatus(level=level, name=name, message=text, values=values)


def facts_of(status: DiagnosticStatus) -> dict[str, str]:
    return {pair.key: pair.value for pair in status.values}


def chunk_actions(message: JointTrajectory, channels: Sequence[str]) -> np.ndarray:
    """(steps, channels), matched by name."""
    names = list(message.joint_names)
    if sorted(names) != sorted(channels) or {len(point.positions) for point in message.points} != {len(names)}:
        raise InputError(
            f"An action chunk has the channels {names} and {len(message.points)} points. "
            f"It needs at least one point, each with a position for {list(channels)}."
        )
    return np.array([point.positions for point in message.points])[:, [names.index(name) for name in channels]]
