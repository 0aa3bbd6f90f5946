"""Starts a worker under a Python that lacks this package, without showing it any other that we have installed."""

import os
import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location

if __name__ == "__main__":
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [folder for folder in sys.path if folder != here]  # or our libero.py would shadow LIBERO
    spec = spec_from_file_location("sim_bridge", os.path.join(os.path.dirname(here), "__init__.py"))
    assert spec is not None
    sys.modules["sim_bridge"] = module_from_spec(spec)
    import_module("sim_bridge.simulators.worker").main(int(sys.argv[1]))
