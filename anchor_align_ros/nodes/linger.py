"""Runs a vendor's driver, and ends it a little after everything else: the arm's stop must still get through."""

import signal
import subprocess
import sys
import time
from contextlib import suppress

from anchor_align_ros.nodes.supervisor import start_process
from anchor_align_ros.signals import note_stop_signals

_LINGER_S = 1.5
_STOP_TIMEOUT_S = 3.0


def main() -> None:
    signals = note_stop_signals()
    driver = start_process(sys.argv[1:], process_group=0, stdin=subprocess.DEVNULL)  # out of Ctrl-C's reach
    while not signals:
        if (status := driver.poll()) is not None:
            sys.exit(1 if status else 0)
        time.sleep(0.05)
    time.sleep(_LINGER_S)
    driver.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        driver.wait(_STOP_TIMEOUT_S)
    driver.kill()


if __name__ == "__main__":
    main()
