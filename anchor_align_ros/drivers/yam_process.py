"""Finds the worker that already holds a YAM, or starts one."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from anchor_align_ros.drivers.link import LinkTransport, link_address
from anchor_align_ros.errors import ArmFault

# Our package goes on the path only while it is imported, so that i2rt keeps its own libraries.
_BOOTSTRAP = (
    "import sys; sys.path.append(sys.argv.pop(1)); "
    "from anchor_align_ros.drivers.yam_worker import main; sys.path.pop(); main()"
)


def i2rt_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


class YamWorkerTransport(LinkTransport):
    def __init__(self, can_interface: str, python: str | None, way_to_park: list[list[float]], log_folder: Path):
        super().__init__(link_address("yam", can_interface))
        self._log = log_folder / f"yam_{Path(can_interface).name}.log"
        root = str(Path(__file__).parents[2])
        interpreter = os.path.expanduser(python or sys.executable)
        self._command = [interpreter, "-u", "-c", _BOOTSTRAP, root, can_interface, json.dumps(way_to_park)]
        self._worker: subprocess.Popen | None = None

    def missing(self, services: Iterable[str]) -> list[str]:
        missing = super().missing(services)
        if missing and self._worker is None:
            self._start()
        elif missing and self._worker is not None and self._worker.poll() is not None:
            raise ArmFault(f"A YAM's worker failed: {self._cause_of_loss()}.")
        return missing

    def _start(self) -> None:
        # No terminal: neither Ctrl-C nor a closed window may end it, and printing to a dead pipe would.
        with self._log.open("ab") as log:
            try:
                self._worker = subprocess.Popen(
                    self._command,
                    env=i2rt_environment(),
                    cwd="/",
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                raise ArmFault(f"A YAM's worker cannot start: {error}. Check robot.driver.python.") from None

    def _cause_of_loss(self) -> str:
        if self._worker is None:
            return super()._cause_of_loss()
        last_line = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
        return f"its worker ended with {last_line!r} in {self._log}. `anchor-align doctor` checks CAN and i2rt"
