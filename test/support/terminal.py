"""`anchor-align` on a pseudo-terminal."""

import os
import pty
import re
import select
import subprocess
import sys
import time
from pathlib import Path

from ros_probe import PATIENCE_S


class Terminal:
    def __init__(self, *arguments, **environment):
        self.ours, self.theirs = pty.openpty()
        self.screen = self.everything = ""
        command = [Path(sys.executable).with_name("anchor-align"), *map(str, arguments)]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.theirs)
        self.process = subprocess.Popen(
            command, env=os.environ | {"COLUMNS": "300", "TERM": "xterm"} | environment, **streams
        )

    def expect(self, pattern, after=""):
        """The screen is drawn five times a second, so only what lasts is sure to be seen."""
        self.screen, deadline_s = "", time.monotonic() + PATIENCE_S
        os.write(self.ours, after.encode())
        while not re.search(pattern, self.screen):
            assert time.monotonic() < deadline_s, self.screen[-2000:]
            self.read()

    def read(self):
        if select.select([self.ours], [], [], 0.1)[0]:
            text = os.read(self.ours, 65536).decode(errors="replace")
            self.screen, self.everything = self.screen + text, self.everything + text
