"""One way for every process to stop."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP)
_CLEAN_UP_S = 3.0
_interrupted_s = -math.inf


def interrupt_on_stop_signals() -> None:
    """Raises KeyboardInterrupt for each. Ctrl-C reaches a node twice, so an echo does not cut the clean-up short."""
    _handle_stop_signals(_interrupt)


def note_stop_signals() -> list[int]:
    """For a process that must not be cut off in mid-step. The list gains each signal that comes."""
    received: list[int] = []
    _handle_stop_signals(lambda number, _: received.append(number))
    return received


@contextmanager
def noting_stop_signals() -> Iterator[list[int]]:
    """`note_stop_signals`, for a while."""
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    try:
        yield note_stop_signals()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _handle_stop_signals(handler: Callable[[int, FrameType | None], None]) -> None:
    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup's choice stands
            signal.signal(number, handler)


def was_interrupted() -> bool:
    return _interrupted_s > -math.inf


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    global _interrupted_s
    if time.monotonic() - _interrupted_s > _CLEAN_UP_S:
        _interrupted_s = time.monotonic()
        raise KeyboardInterrupt
