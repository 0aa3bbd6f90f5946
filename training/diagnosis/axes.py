"""The four axes: where on a trajectory each is asked, its true answer, and the answer that a chunk gives.

The authors released only the first. docs/diagnosis.md defines all four.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anchor_align_ros.robot.directions import DIRECTION_WORDS, NO_DIRECTION, chunk_direction, tool_steps, yaw_steps
from anchor_align_ros.robot.profile import Profile
from training.diagnosis.trajectories import Trajectory

_SLOWEST_RAD_S, _SLOWEST_CONTROLLER_INPUT = 0.1, 0.05
_END_S = 0.3

Labels = dict[int, str]  # by step


@dataclass(frozen=True)
class Axis:
    question: str  # the instruction goes in its braces
    words: tuple[str, ...]
    answer_of: Callable[[Profile, np.ndarray], str | None]  # a chunk's; None if it gives none
    window: Callable[[Profile, Trajectory, int], Labels]


def _direction(profile: Profile, chunk: np.ndarray) -> str | None:
    return None if (index := chunk_direction(profile, chunk)) == NO_DIRECTION else DIRECTION_WORDS[index]


def _turn(profile: Profile, chunk: np.ndarray) -> str | None:
    """Of the tool that turns more."""
    if (steps := yaw_steps(profile, chunk)) is None:
        return None
    mean = max(steps.mean(axis=0), key=abs)
    slowest = _SLOWEST_RAD_S / profile.rate_hz if profile.action.units == "si" else _SLOWEST_CONTROLLER_INPUT
    return None if abs(mean) < slowest else "left" if mean > 0 else "right"


def _grasp(profile: Profile, chunk: np.ndarray) -> str | None:
    return "closed" if (chunk[-1, profile.gripper_indices] <= 0.5).any() else "open"


def _is_at_rest(profile: Profile, chunk: np.ndarray) -> str | None:
    if tool_steps(profile, chunk) is None:
        return None
    is_open = chunk[:, profile.gripper_indices] > 0.5
    return "no" if _direction(profile, chunk) or _turn(profile, chunk) or (is_open != is_open[0]).any() else "yes"


def _wherever(answer_of: Callable[[Profile, np.ndarray], str | None]) -> Callable[[Profile, Trajectory, int], Labels]:
    """The steps whose next chunk of true actions gives an answer."""

    def window(profile: Profile, trajectory: Trajectory, chunk_steps: int) -> Labels:
        steps = [step for step in trajectory.seen_steps if step + chunk_steps <= len(trajectory.actions)]
        answers = {step: answer_of(profile, trajectory.actions[step : step + chunk_steps]) for step in steps}
        return {step: answer for step, answer in answers.items() if answer}

    return window


def _around_grasps(profile: Profile, trajectory: Trajectory, chunk_steps: int) -> Labels:
    """The chunks that end within a chunk's length of a gripper's opening or closing."""
    is_open = trajectory.actions[:, profile.gripper_indices] > 0.5
    changes = np.flatnonzero(np.diff(is_open, axis=0).any(axis=1)) + 1
    labels = _wherever(_grasp)(profile, trajectory, chunk_steps)
    return {
        step: label for step, label in labels.items() if ((changes - 2 * chunk_steps < step) & (step <= changes)).any()
    }


def _start_and_end(profile: Profile, trajectory: Trajectory, _chunk_steps: int) -> Labels:
    steps = trajectory.seen_steps
    labels = {step: "no" for step in steps if step < len(trajectory.actions) // 2}
    last = [step for step in steps if step > steps[-1] - _END_S * profile.rate_hz and step not in labels]
    return labels | dict.fromkeys(last if trajectory.ends_done else (), "yes")


def _asked(options: str, question: str) -> str:
    return f"The robot's task is to {{}}. {question} Answer in one word: {options}."


AXES = {
    "direction": Axis(
        _asked("left, right, up, down, forward or backward", "Which way should its gripper move now?"),
        DIRECTION_WORDS,
        _direction,
        _wherever(_direction),
    ),
    "orientation": Axis(
        _asked("left or right", "Seen from above, which way should its gripper turn now?"),
        ("left", "right"),
        _turn,
        _wherever(_turn),
    ),
    "grasp": Axis(
        _asked("open or closed", "How should its gripper be in a moment?"), ("open", "closed"), _grasp, _around_grasps
    ),
    "completion": Axis(_asked("yes or no", "Is the task done?"), ("yes", "no"), _is_at_rest, _start_and_end),
}
