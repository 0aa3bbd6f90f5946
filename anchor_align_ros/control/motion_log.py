"""A log of raw, limited and measured motion, and of each change of mode."""

import hashlib
import json
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from anchor_align_ros.control.driver import CommandKind, Sent
from anchor_align_ros.robot.action_space import ArmState
from anchor_align_ros.robot.profile import RobotProfile

FORMAT_VERSION = 1
_LINES_PER_WRITE = 50


class MotionLog:
    """A background thread writes it, so a slow disk never delays a command."""

    def __init__(self, path: Path, profile: RobotProfile):
        self.warning: str | None = None
        self._file = path.open("a", encoding="utf-8")
        self._writer = ThreadPoolExecutor(1)
        self._lines: list[str] = []
        self.begin_trial()
        self.add_event(format_version=FORMAT_VERSION, profile=profile.model_dump(mode="json"))

    def begin_trial(self) -> None:
        self.trial_ticks, self.trial_hash = 0, hashlib.sha256()

    def add_event(self, **fields: Any) -> None:
        self._lines.append(json.dumps(fields))
        self._flush()

    def add_command(
        self, stamp_ns: int, kind: CommandKind, sent: Sent, measured: np.ndarray, state: ArmState, in_trial: bool
    ) -> None:
        arrays = {"raw": sent.raw, "limited": sent.limited, "measured": measured, "measured_grippers": state.grippers}
        fields = {name: values.round(6).tolist() for name, values in arrays.items()}
        grippers = [None if np.isnan(opening) else opening for opening in sent.grippers.tolist()]
        self._lines.append(json.dumps({"stamp_ns": stamp_ns, "kind": kind, "grippers": grippers, **fields}))
        if in_trial:
            self.trial_ticks += 1
            self.trial_hash.update(np.concatenate([sent.limited, measured], axis=None).astype("<f8").tobytes())
        if len(self._lines) >= _LINES_PER_WRITE:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._writer.submit(self._file.close).add_done_callback(self._note_failure)
        self._writer.shutdown()

    def _flush(self) -> None:
        text, self._lines = "".join(line + "\n" for line in self._lines), []
        self._writer.submit(print, text, end="", file=self._file, flush=True).add_done_callback(self._note_failure)

    def _note_failure(self, write: Future) -> None:
        if error := write.exception():
            self.warning = f"The motion log is incomplete: {error}."
