"""A first profile for a robot that we do not ship, from what its bag holds."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import yaml

from anchor_align_ros.names import COMMAND_TOPIC
from anchor_align_ros.recording.topics import bag_topic
from anchor_align_ros.robot.profile_files import load_profile
from training.bags.message_types import IMAGE_TYPES

Topics = Sequence[Mapping[str, Any]]
_SHIPPED = ("xarm7", "yam_bimanual")
_GRIPPER, _NOT_COLOUR = (
    re.compile("grip|finger|jaw|knuckle|robotiq|drive_joint", re.I),
    re.compile("depth|infra|16UC1|32FC1", re.I),
)
_WRIST, _COMMAND = re.compile("wrist|hand|grip|eef", re.I), re.compile("command|cmd|leader|target|desired", re.I)
_RATE_HZ = 10
_TEMPLATE = """\
# A draft: check each guess that a comment names. docs/profiles.md explains the fields.
# It serves `convert` and the policy node. To have the arm node drive the arm, add a robot section.
format_version: 1
name: my_robot
rate_hz: {rate_hz}

cameras:  # {camera_advice}
{cameras}

state:
  topic: {state_topic}
  # Remove the joints that the policy should not see or move. They must be in radians or metres.
  channels: &joints {joints}
  units: si
  frame: base
  rotation: none

action:
  topic: action_chunk
  space: joints
  channels: *joints
  units: si
  frame: base
  rotation: none
  gripper: 0_closed_1_open

recording:
  command_topic: {command_topic}
  # Check that each gripper is here, as {{joint: NAME, closed: READING, open: READING}}.
  # This takes it to have started open, and to have closed as far as it can.
  grippers: {grippers}

limits:
  max_age_s: 0.5
  max_skew_s: 0.1
"""


def shipped_profile_for(topics: Topics) -> str | None:
    names = {topic["name"].removesuffix("/compressed") for topic in topics if topic["count"]}
    for profile in map(load_profile, _SHIPPED):
        if {bag_topic(profile.state.topic), *(bag_topic(camera.topic) for camera in profile.cameras)} <= names:
            return profile.name
    return None


def draft_profile(topics: Topics) -> str | None:
    """YAML, with a comment on each guess. None for a bag without joint states."""
    states = sorted(
        (topic for topic in topics if topic.get("joints")),
        key=lambda topic: (bool(_COMMAND.search(topic["name"])), -len(topic["joints"])),
    )
    if not states:
        return None
    joints, cameras = _without_mimics(states[0]["joints"]), _cameras(topics)
    rate_hz = min([_RATE_HZ, *(max(round(rate_hz), 1) for _, rate_hz in cameras.values() if rate_hz)])
    topics_by_camera = {name: topic for name, (topic, _) in cameras.items()} or {"primary": "/camera/color/image_raw"}
    commands = [topic["name"] for topic in states[1:] if _COMMAND.search(topic["name"])]
    return _TEMPLATE.format(
        rate_hz=rate_hz,
        camera_advice="Check which is which." if cameras else "The bag has no colour images. Name your camera's topic.",
        cameras=_lines({"name": name, "topic": topic} for name, topic in topics_by_camera.items()),
        state_topic=_inline(states[0]["name"]),
        joints=_inline(list(joints)),
        command_topic=_inline(commands[0] if commands else COMMAND_TOPIC),
        grippers=_inline(_grippers(joints)),
    )


def _inline(value: Any) -> str:
    """As YAML on one line, quoted where a name needs it."""
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=math.inf).strip()[1:-1]


def _lines(items: Iterable[Any]) -> str:
    return "\n".join(f"  - {_inline(item)}" for item in items)


def _cameras(topics: Topics) -> dict[str, tuple[str, float | None]]:
    """Each one's topic and rate, by a name for it, with a fixed camera first."""
    rates_hz = {
        topic["name"].removesuffix("/compressed"): topic["rate_hz"]
        for topic in topics
        if topic["type"] in IMAGE_TYPES
        and topic["count"]
        and not _NOT_COLOUR.search(topic["name"] + topic.get("format", ""))
    }
    cameras: dict[str, tuple[str, float | None]] = {}
    for topic in sorted(rates_hz, key=lambda topic: bool(_WRIST.search(topic))):
        side = next((f"{side}_" for side in ("left", "right") if side in topic.lower()), "")
        name = "primary" if not cameras else f"{side}wrist" if _WRIST.search(topic) else "secondary"
        cameras[f"camera_{len(cameras)}" if name in cameras else name] = topic, rates_hz[topic]
    return cameras


def _without_mimics(joints: Mapping[str, Any]) -> dict[str, Any]:
    """A hand may publish each of its linked joints, and one of them says all."""
    hands: dict[str, str] = {}
    for name in filter(_GRIPPER.search, joints):
        is_arms_side = any(other.split("_")[0] == name.split("_")[0] and not _GRIPPER.search(other) for other in joints)
        hands.setdefault(name.split("_")[0] if is_arms_side else "", name)
    return {name: seen for name, seen in joints.items() if name in hands.values() or not _GRIPPER.search(name)}


def _grippers(joints: Mapping[str, Mapping[str, float]]) -> list[dict[str, Any]]:
    grippers = []
    for name, seen in joints.items():
        if _GRIPPER.search(name):
            opened, closed = sorted(
                (round(seen["min"], 4), round(seen["max"], 4)), key=lambda end: abs(end - seen["first"])
            )
            grippers.append({"joint": name, "closed": closed if closed != opened else opened - 1, "open": opened})
    return grippers
