"""One open bag: its messages over all its files, and what is wrong with it."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from anchor_align_ros.errors import InputError
from training.bags.mcap import McapFile
from training.bags.message_types import MessageTypes
from training.bags.ros1 import Ros1File
from training.bags.sqlite import SqliteFile
from training.bags.storage import Entry, Storage, Topic, zstd
from training.files import writing

SUFFIXES = (".mcap", ".db3", ".bag", ".bag.active", ".mcap.zstd", ".db3.zstd")
# In both ROS 1 and ROS 2, the stamp of a message that starts with a header ends here.
STAMP_END = 12
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_BLOCK_BYTES = 2**20


@dataclass(frozen=True)
class Bag:
    path: Path  # its folder if it has one to itself, or else its first file
    files: tuple[Path, ...]
    missing_files: tuple[str, ...] = ()
    expected_count: int | None = None  # by its metadata


class Record(NamedTuple):
    topic: Topic
    entry: Entry
    storage: Storage
    is_compressed: bool


class BagReader:
    def __init__(self, bag: Bag, msg_folder: Path | None = None, scratch_parent: Path | None = None):
        self.types = MessageTypes(msg_folder)
        self._bag, self._scratch_parent = bag, scratch_parent
        self._storages: dict[str, Storage] = {}
        self._problems = [f"{name} is missing, or was not given." for name in bag.missing_files]
        self._unpacked = lru_cache(maxsize=4)(self._unpack_message)

    def __enter__(self) -> Self:
        with ExitStack() as self._stack:
            for file in self._bag.files:
                try:
                    self._storages[file.name] = self._stack.enter_context(closing(self._open(file)))
                except InputError as error:
                    self._problems.append(str(error))
                except OSError as error:
                    self._problems.append(f"{file.name} cannot be read: {error.strerror}.")
            if not self._storages:
                raise InputError(" ".join(self._problems))
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def topics(self) -> dict[str, Topic]:
        """Complete once `records` has run out, as is `damage`."""
        return {topic.name: topic for storage in self._storages.values() for topic in storage.topics.values()}

    @property
    def damage(self) -> list[str]:
        files = self._storages.items()
        return self._problems + [f"{name} {cause}." for name, storage in files for cause in sorted(storage.damage)]

    def span_ns(self) -> tuple[int, int] | None:
        """Of its first file."""
        return next(iter(self._storages.values())).span_ns()

    def records(self) -> Iterator[Record]:
        count = 0
        for storage in self._storages.values():
            is_compressed = None  # a recorder compresses all messages or none, and only its metadata would say
            for entry in storage.entries():
                if (topic := storage.topics.get(entry.topic_id)) is None:
                    storage.damage.add("has messages of a topic that it does not name")
                    continue
                if is_compressed is None:
                    is_compressed = topic.encoding == "cdr" and storage.read(entry, 0, 4) == _ZSTD_MAGIC
                count += 1
                yield Record(topic, entry, storage, is_compressed)
        if count < (self._bag.expected_count or 0) and not self.damage:
            self._problems.append(
                f"It holds {count} of the {self._bag.expected_count} messages that its metadata lists."
            )

    def read(self, record: Record, start: int = 0, size: int = 2**31 - 1) -> bytes:
        if record.is_compressed:
            return self._unpacked(record)[start : start + size]
        return record.storage.read(record.entry, start, min(size, record.entry.size - start))

    def decode(self, record: Record) -> Any:
        return self.types.decode(record.topic, self.read(record))

    def _unpack_message(self, record: Record) -> bytes:
        with suppress(zstd.ZstdError):
            return zstd.decompress(record.storage.read(record.entry, 0, record.entry.size))
        return b""  # which decodes as a damaged message

    def _open(self, file: Path) -> Storage:
        name = file.name.lower()
        if name.endswith(".zstd"):
            file, name = self._unpack_file(file), name.removesuffix(".zstd")
        if name.endswith(".db3"):
            return SqliteFile(file, partial(self._scratch_file, file.name))
        return McapFile(file) if name.endswith(".mcap") else Ros1File(file)

    def _unpack_file(self, file: Path) -> Path:
        """If it is cut off, the storage within says so."""
        copy = self._scratch_file(file.stem)
        with (
            zstd.open(file) as packed,
            writing(copy.parent),
            copy.open("wb") as unpacked,
            suppress(EOFError, zstd.ZstdError),
        ):
            while block := packed.read1(_BLOCK_BYTES):
                unpacked.write(block)
        return copy

    def _scratch_file(self, name: str) -> Path:
        with writing(self._scratch_parent or Path(tempfile.gettempdir())):
            folder = tempfile.mkdtemp(prefix="unpacked_", dir=self._scratch_parent)
        self._stack.callback(shutil.rmtree, folder, ignore_errors=True)
        return Path(folder, name)


def header_stamp_ns(topic: Topic, head: bytes) -> int:
    """From the first bytes of a message that starts with a header."""
    order: Any = "big" if topic.encoding == "cdr" and head[1:2] == b"\0" else "little"
    return int.from_bytes(head[4:8], order, signed=True) * 10**9 + int.from_bytes(head[8:STAMP_END], order)
