"""What the xArm's numbers mean."""

from anchor_align_ros.drivers.transport import Fields

SERVO, JOINT_REPLANNING, CARTESIAN_REPLANNING = 1, 6, 7
READY, STOP = 0, 4
MOVING_OR_IDLE = (1, 2)
ALL_JOINTS = 8
GRIPPER_OPEN_PULSES = 850
NO_SOLUTION_WARNING = 14
RATE_ADVICE = "Start xarm_api's driver with report_type:=dev."

_RETURNS = {
    1: "an error is uncleared",
    2: "a warning is uncleared",
    3: "the controller timed out",
    9: "the arm is not ready to move",
    102: "the gripper has a fault",
    997: "an array is too short",
    -1: "the controller is disconnected",
    -2: "the arm is not enabled",
    -6: "the pose is out of range",
    -7: "a joint is out of range",
    -9: "an emergency stop",
}
_ERRORS = {
    **dict.fromkeys((1, 2, 3), "an emergency stop is pressed"),
    **dict.fromkeys(range(10, 18), "a servo motor has a fault"),
    **dict.fromkeys((19, 28), "the tool does not answer"),
    21: "a kinematic error",
    22: "self-collision",
    23: "a joint limit",
    24: "the speed limit",
    25: "a planning error",
    31: "a collision",
    35: "the safety boundary",
    40: "no inverse kinematics",
    60: "the linear speed limit",
}


def refusal(reply: Fields) -> str | None:
    code = reply.get("ret", 0)
    return f"{_RETURNS.get(code, 'see the xArm SDK')} (code {code})" if code else None


def explain_error(code: int) -> str:
    return f"The xArm reports error C{code}: {_ERRORS.get(code, 'see its manual')}."
