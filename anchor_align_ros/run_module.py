"""Runs a node's `main`, so that a missing library or an early Ctrl-C ends it without a traceback."""

import sys
from importlib import import_module

from anchor_align_ros.errors import exit_on_error
from anchor_align_ros.signals import interrupt_on_stop_signals

if __name__ == "__main__":
    interrupt_on_stop_signals()
    with exit_on_error():
        import_module(sys.argv.pop(1)).main()
