"""Stands in for i2rt, which needs a CAN bus. Its arm jumps to each command, and notes where it was closed."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np


class Robot:
    def __init__(self, channel):
        self._record = Path(os.environ["YAM_RECORDS"], f"{channel}.json")
        self._position = np.array([0, 0, 0, 0, 0, 0, 1.0])
        self.motor_chain, self._server_thread = SimpleNamespace(running=True), SimpleNamespace(is_alive=lambda: True)
        self._note(closed=False)

    def get_joint_pos(self):
        return self._position

    def command_joint_pos(self, position):
        self._position = position

    def close(self):
        self._note(closed=True)

    def _note(self, closed):
        self._record.write_text(json.dumps({"pid": os.getpid(), "closed": closed, "position": list(self._position)}))


def get_yam_robot(channel, zero_gravity_mode=True):
    if channel.startswith("missing"):
        raise OSError(19, "No such device")
    assert not zero_gravity_mode
    return Robot(channel)
