"""What the controller asks of a way to move arms."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from anchor_align_ros.robot.action_space import ArmState

CommandKind = Literal["pose", "joints"]
# Work that waits without blocking. The controller resumes it once a tick, and may drop it at any yield.
Steps = Generator[None, None, None]


class Clock(Protocol):
    def steady_s(self) -> float:
        """For timeouts. It never jumps."""

    def stamp_ns(self) -> int:
        """The clock of the messages' stamps."""


class Driver(Protocol):
    """No method blocks. Each raises ArmFault for a cause that the operator should read."""

    takes_poses: bool
    has_brakes: bool

    @property
    def warning(self) -> str | None: ...

    @property
    def sag_rad(self) -> np.ndarray | float:
        """How far each joint settles short of its command. Zero for a stiff arm."""

    def connect(self) -> Steps:
        """Waits for the arm, and checks its set-up. It moves nothing."""

    def read(self) -> ArmState:
        """The measured state. Call it once a tick."""

    def held(self, measured: ArmState) -> ArmState:
        """Where the next motion's commands must begin."""

    def unpublished_readings(self) -> dict[str, float]:
        """The fresh ones among the state channels that the vendor's own nodes do not publish."""

    def start(self, kind: CommandKind) -> Steps:
        """Gets ready for commands of this kind."""

    def is_ready(self) -> bool:
        """False while earlier commands are unanswered. The motion then waits, and builds no backlog."""

    def send(self, command: np.ndarray, grippers: np.ndarray) -> None:
        """Each arm's tool pose or joints. A gripper that is NaN stays as it was last told."""

    def stop(self) -> None:
        """Stops or holds at once, whatever state the driver is in."""

    def is_stopped(self) -> bool:
        """Whether the arm has confirmed the last `stop`."""

    def recover(self) -> Steps:
        """Clears the arm's own errors, once the operator says that their cause is gone."""

    def close(self, may_fall: bool) -> Steps:
        """Lets go. Arms without brakes keep their torque unless they `may_fall`."""


@dataclass(frozen=True)
class Sent:
    """One tick of a motion, for the log and for other nodes."""

    raw: np.ndarray  # what playback or homing asked for
    limited: np.ndarray
    grippers: np.ndarray
