import sys

WRAPPED = """
import signal, sys
from anchor_align_ros import errors, signals
signals.interrupt_on_stop_signals()
with errors.exit_on_error():
    try:
        if sys.argv[1] == "stopped":
            signal.raise_signal(signal.SIGTERM)
    finally:
        raise SystemError("as numba would")
"""


def test_an_exception_caused_by_a_stop_signal_is_quiet_but_a_bug_is_not(start):
    stopped, broken = (start(sys.executable, "-c", WRAPPED, how) for how in ("stopped", "broken"))
    assert (stopped.finish(), stopped.err) == (130, "")
    assert (broken.finish(), "Traceback" in broken.err) == (1, True)
