"""The recorder's keys. It prints plain lines, which read the same under `ros2 launch`."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Self

from anchor_align_ros.errors import InputError
from anchor_align_ros.nodes.keyboard import Draft, Keyboard
from anchor_align_ros.recording.session import RecordingSession

_KEYS = "Keys: s start, k keep, SPACE start or keep, d discard, i instruction, q quit."


class RecorderKeys:
    def __init__(self, session: RecordingSession, now_ns: Callable[[], int]):
        self.wants_to_quit = False
        self._session, self._now_ns = session, now_ns
        self._draft: Draft | None = None
        self._terminal: int | None = None

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        descriptors = [0]
        with suppress(OSError):  # `ros2 launch` gives its nodes a pipe, but leaves them the terminal
            terminal = os.open("/dev/tty", os.O_RDWR)
            self._stack.callback(os.close, terminal)
            if os.tcgetpgrp(terminal) == os.getpgrp():
                self._terminal = terminal
                descriptors += [] if os.isatty(0) else [terminal]
        self._keyboards = [self._stack.enter_context(Keyboard(descriptor)) for descriptor in descriptors]
        self.say(_KEYS)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def read(self, is_ready: bool) -> None:
        """Keys from a pipe wait until the robot has been heard, or waited for."""
        for keyboard in self._keyboards:
            if (keyboard.is_terminal or is_ready) and (keys := keyboard.read()):
                self._type(keys) if self._draft else self._press(keys.lower())

    def attempt(self, request: Callable[[], str]) -> tuple[bool, str]:
        try:
            is_done, news = True, request()
        except InputError as refusal:
            is_done, news = False, str(refusal)
        self.say(news)
        return is_done, news

    def say(self, news: str) -> None:
        with suppress(OSError):  # the terminal may be gone
            print(news, flush=True)

    def _press(self, key: str) -> None:
        session = self._session
        requests = {"s": session.start, "k": session.keep, "d": session.discard}
        requests[" "] = session.keep if session.bag else session.start
        if key in requests:
            self.attempt(partial(requests[key], self._now_ns()))
        elif key in ("i", "q") and session.bag:
            self.say("Keep or discard this episode first.")
        elif key == "i":
            self._draft = Draft()
            self.say("Type the instruction, then Enter. Escape keeps the old one.")
        elif key == "q":
            self.wants_to_quit = True
        elif key.strip():
            self.say(_KEYS)

    def _type(self, keys: str) -> None:
        assert self._draft is not None
        (draft := self._draft).type(keys)
        if self._terminal is not None:
            os.write(self._terminal, ("\r\x1b[K" + ("" if draft.is_done else f"> {draft.text[-70:]}")).encode())
        if draft.is_done:
            self._draft = None
            self.attempt(
                lambda: "The instruction stays as it was." if draft.is_cancelled else self._session.instruct(draft.text)
            )
