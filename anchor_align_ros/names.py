"""The names by which our nodes find each other, relative to their shared namespace."""

POLICY_NODE = "policy"
ARM_NODE = "arm"
HEARTBEAT_TOPIC = f"{POLICY_NODE}/heartbeat"
DIRECTION_TOPIC = f"{POLICY_NODE}/direction"
STATUS_TOPIC = f"{ARM_NODE}/status"
COMMAND_TOPIC = f"{ARM_NODE}/command"
MARKERS_TOPIC = f"{ARM_NODE}/markers"
GRIPPER_TOPIC = f"{ARM_NODE}/gripper_command"
ARM_SERVICES = ("enable", "stop", "clear", "home", "park", "release", "close")
NEW_SCENE_SERVICE = "twin/new_scene"
INSTRUCTION_TOPIC = "instruction"
RECORDER_NODE = "recorder"
COMMAND_PREFIX = "command."  # of the channels that say what an arm was told


def pose_command_topic(arm: str) -> str:
    return f"{ARM_NODE}/{arm}/command_pose"


def gripper_command_topic(arm: str) -> str:
    return f"{ARM_NODE}/{arm}/gripper_command"
