"""A folder of demonstrations. One gets its name there only when it is kept, so conversion never sees half of one."""

import os
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from anchor_align_ros.errors import InputError
from anchor_align_ros.names import INSTRUCTION_TOPIC
from anchor_align_ros.recording.bag_writer import BagWriter


class Takes:
    def __init__(self, out: str):
        self.folder = Path(os.path.expanduser(out))
        self.last_discarded = self.folder / ".discarded"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"The folder {self.folder} cannot be made: {error.strerror}. Name another for out."
            ) from None

    def next_name(self) -> str:
        numbers = [int(match[1]) for name in os.listdir(self.folder) if (match := re.fullmatch(r"episode_(\d+)", name))]
        return f"episode_{max(numbers, default=-1) + 1:04}"

    def begin(self, name: str, instruction: str, stamp_ns: int, compress: bool = False) -> BagWriter:
        bag = BagWriter(Path(tempfile.mkdtemp(prefix=".unfinished_", dir=self.folder), name), compress)
        bag.write_text(INSTRUCTION_TOPIC, stamp_ns, instruction)
        return bag

    def keep(self, bag: BagWriter) -> Path:
        """Under another name if a second recorder has taken its own meanwhile."""
        bag.close()
        path = self.folder / bag.folder.name
        return self._move(bag, self.folder / self.next_name() if path.exists() else path)

    def discard(self, bag: BagWriter) -> None:
        """The newest is set aside, in case the key was a slip."""
        bag.close()
        shutil.rmtree(self.last_discarded, ignore_errors=True)
        self._move(bag, self.last_discarded)

    def abandon(self, bag: BagWriter) -> None:
        """It stays where it is, hidden, and reads even if the disk is too full to close it."""
        with suppress(OSError, AssertionError):
            bag.close()

    def delete(self, bag: BagWriter) -> None:
        self.abandon(bag)
        shutil.rmtree(bag.folder.parent, ignore_errors=True)

    def _move(self, bag: BagWriter, path: Path) -> Path:
        bag.folder.rename(path)
        bag.folder.parent.rmdir()
        return path
