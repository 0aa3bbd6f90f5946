"""Keys from a terminal as they are pressed, or from a pipe."""

import codecs
import os
import select
import termios
import tty
from typing import Self


class Draft:
    """A line that is being typed."""

    def __init__(self) -> None:
        self.text = ""
        self.is_done = self.is_cancelled = False

    def type(self, keys: str) -> None:
        for key in keys:
            if key in "\r\n\x1b":
                self.text, self.is_done, self.is_cancelled = self.text.strip(), True, key == "\x1b"
                return  # the rest of a paste is no key
            self.text = self.text[:-1] if key in "\b\x7f" else self.text + key * key.isprintable()


class Keyboard:
    def __init__(self, descriptor: int = 0):
        self.is_terminal = os.isatty(descriptor)
        self._descriptor, self._is_open = descriptor, True
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def __enter__(self) -> Self:
        if self.is_terminal:
            self._settings = termios.tcgetattr(self._descriptor)
            tty.setcbreak(self._descriptor)  # it also drops what was typed before, which must not enable the arm
            # Ctrl-Z, Ctrl-\ and Ctrl-S would freeze or kill the graph with the arm in motion. They become plain keys.
            settings = termios.tcgetattr(self._descriptor)
            for key in (termios.VSUSP, termios.VQUIT, termios.VSTOP):
                settings[tty.CC][key] = b"\0"
            termios.tcsetattr(self._descriptor, termios.TCSANOW, settings)
        return self

    def __exit__(self, *_: object) -> None:
        if self.is_terminal and os.isatty(self._descriptor):
            termios.tcsetattr(self._descriptor, termios.TCSAFLUSH, self._settings)

    def read(self) -> str:
        """Never waits. From a terminal, several characters at once are a paste or a special key."""
        if not (self._is_open and select.select([self._descriptor], [], [], 0)[0]):
            return ""
        typed = os.read(self._descriptor, 4096 if self.is_terminal else 1)
        self._is_open = bool(typed)
        return self._decoder.decode(typed)
