"""SQLite files, which Humble records."""

import os
import shutil
import sqlite3
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from anchor_align_ros.errors import InputError
from training.bags.storage import Entry, Storage, Topic
from training.files import read_at, writing

_HEADER = struct.Struct(">16sH10xI")  # the magic, the size of a page, and the number of pages


class SqliteFile(Storage):
    """The user's file is never written to, and gets no side files."""

    def __init__(self, path: Path, scratch_file: Callable[[], Path]):
        super().__init__()
        magic, page_bytes, pages = _HEADER.unpack(read_at(path, 0, _HEADER.size).ljust(_HEADER.size))
        if magic != b"SQLite format 3\0" or not page_bytes:
            raise InputError(f"{path.name} is empty or not an SQLite file.")
        page_bytes, size = 65536 if page_bytes == 1 else page_bytes, path.stat().st_size
        journal = path.with_name(f"{path.name}-wal")
        has_journal = journal.is_file() and journal.stat().st_size > 0  # a killed recorder's newest messages
        self._is_cut = not has_journal and size < pages * page_bytes
        if self._is_cut:
            self.damage.add("is cut off")
        if has_journal or self._is_cut:
            with writing((copy := scratch_file()).parent):
                shutil.copyfile(path, copy)
                os.truncate(copy, size - size % page_bytes)  # SQLite would fill a cut page up with zeros
                if has_journal:
                    shutil.copyfile(journal, f"{copy}-wal")
            self._database = sqlite3.connect(copy)
        else:
            self._database = sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)
        try:
            self._read_topics()
        except sqlite3.DatabaseError as error:
            self.close()
            raise InputError(f"{path.name} is damaged or not a bag ({error}).") from None

    def _read_topics(self) -> None:
        query = self._database.execute
        query("PRAGMA writable_schema = ON")  # or a file that is shorter than its header says is refused whole
        definitions = {}
        with suppress(sqlite3.OperationalError):  # Humble stores none
            definitions = dict(query("SELECT topic_type, encoded_message_definition FROM message_definitions"))
        for number, name, kind, encoding in query("SELECT id, name, type, serialization_format FROM topics"):
            self.topics[number] = Topic(f"/{name.lstrip('/')}", kind, encoding, definitions.get(kind, ""))

    def entries(self) -> Iterator[Entry]:
        try:
            for row in self._database.execute("SELECT topic_id, timestamp, length(data), id FROM messages ORDER BY id"):
                entry = Entry(*row)
                if self._is_cut:  # its last pages may be among those that are gone
                    self.read(entry, 0, entry.size)
                yield entry
        except sqlite3.DatabaseError:
            self.damage.add("is cut off" if self._is_cut else "is damaged")

    def read(self, entry: Entry, start: int, size: int) -> bytes:
        with self._database.blobopen("messages", "data", entry.place, readonly=True) as blob:
            blob.seek(start)
            return blob.read(size)

    def span_ns(self) -> tuple[int, int] | None:
        times_ns = [entry.received_ns for entry in self.entries()]
        return (times_ns[0], times_ns[-1]) if times_ns else None

    def close(self) -> None:
        self._database.close()
