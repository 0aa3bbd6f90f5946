"""One way for every process to stop."""

import math
import signal
import time
from types import FrameType

_CLEAN_UP_S = 3.0
_interrupted_s = -math.inf


def interrupt_on_stop_signals() -> None:
    """Raises KeyboardInterrupt for each. Ctrl-C reaches a node twice, so an echo does not cut the clean-up short."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup's choice stands
            signal.signal(number, _interrupt)


def was_interrupted() -> bool:
    return _interrupted_s > -math.inf


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    global _interrupted_s
    if time.monotonic() - _interrupted_s > _CLEAN_UP_S:
        _interrupted_s = time.monotonic()
        raise KeyboardInterrupt
