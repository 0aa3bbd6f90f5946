"""What the three kinds of bag file have in common."""

import bz2
import os
import struct
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["Chunk", "ChunkedFile", "Damage", "Entry", "Storage", "Topic", "zstd"]

_UNPACKERS: dict[str, Callable[[bytes], bytes]] = {
    "": bytes,
    "zstd": zstd.decompress,
    "lz4": lz4.frame.decompress,
    "bz2": bz2.decompress,
}


@dataclass(frozen=True)
class Topic:
    name: str  # with a leading slash
    type: str  # as package/msg/Name
    encoding: str  # cdr, ros1, or one that we cannot decode
    definition: str = ""


class Entry(NamedTuple):
    """A message that has been found but not read."""

    topic_id: int
    received_ns: int
    size: int
    place: Any


class Storage(ABC):
    """Messages are found without being read, because conversion needs only a third of the frames."""

    def __init__(self) -> None:
        self.topics: dict[int, Topic] = {}  # grows as entries are found
        self.damage: set[str] = set()  # each completes "The file ..."

    @abstractmethod
    def entries(self) -> Iterator[Entry]:
        """All that are intact, in the order in which they were written."""

    @abstractmethod
    def read(self, entry: Entry, start: int, size: int) -> bytes: ...

    @abstractmethod
    def span_ns(self) -> tuple[int, int] | None:
        """When the first and the last message were received."""

    @abstractmethod
    def close(self) -> None: ...


class Chunk(NamedTuple):
    offset: int
    size: int
    compression: str
    crc: int = 0  # of its unpacked bytes, if the writer gave one


class Damage(Exception):
    """A record does not fit where it stands."""


class ChunkedFile(Storage):
    """Records one after another, some of them chunks that hold more records.

    The libraries read whole chunks and need the index at a file's end, which a killed recorder never wrote.
    """

    def __init__(self, path: Path):
        super().__init__()
        self._file = path.open("rb", buffering=0)
        self._size = path.stat().st_size
        if sys.platform == "linux":  # reading ahead would fetch half as much again, of frames that we skip
            os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        self._unpacked = lru_cache(maxsize=2)(self._unpack)

    @abstractmethod
    def _top_level(self) -> Iterator[Entry | Chunk]: ...

    @abstractmethod
    def _walk(self, packed_in: Chunk | None, start: int, end: int) -> Iterator[Entry | Chunk]:
        """The records between two offsets, in the file or in a packed chunk. It notes the topics among them."""

    def entries(self) -> Iterator[Entry]:
        for piece in self._intact(self._top_level(), "is cut off"):
            yield from self._entries_in(piece)

    def read(self, entry: Entry, start: int, size: int) -> bytes:
        packed_in, offset = entry.place
        return self._bytes(packed_in, offset + start, min(size, entry.size - start))

    def span_ns(self) -> tuple[int, int] | None:
        pieces = list(self._intact(self._top_level(), "is cut off"))
        first = next((entry for piece in pieces for entry in self._entries_in(piece)), None)
        last = next((entries[-1] for piece in reversed(pieces) if (entries := list(self._entries_in(piece)))), None)
        return (first.received_ns, last.received_ns) if first and last else None

    def close(self) -> None:
        self._file.close()
        self._unpacked.cache_clear()

    def _entries_in(self, piece: Entry | Chunk) -> Iterator[Entry]:
        if isinstance(piece, Entry):
            yield piece
        else:
            is_cut = piece.offset + piece.size > self._size
            for entry in self._intact(self._open(piece, is_cut), "is cut off" if is_cut else "has damaged chunks"):
                if isinstance(entry, Entry):
                    yield entry

    def _open(self, chunk: Chunk, is_cut: bool) -> Iterator[Entry | Chunk]:
        if chunk.compression:
            yield from self._walk(chunk, 0, len(self._unpacked(chunk)))
            return
        if chunk.crc and not is_cut:
            self._unpack(chunk)
        yield from self._walk(None, chunk.offset, min(chunk.offset + chunk.size, self._size))

    def _intact(self, pieces: Iterator[Entry | Chunk], damage: str) -> Iterator[Entry | Chunk]:
        try:
            yield from pieces
        except (Damage, struct.error, KeyError, ValueError):
            self.damage.add(damage)

    def _bytes(self, packed_in: Chunk | None, offset: int, size: int) -> bytes:
        if packed_in:
            return self._unpacked(packed_in)[offset : offset + size]
        return os.pread(self._file.fileno(), min(size, max(self._size - offset, 0)), offset)

    def _unpack(self, chunk: Chunk) -> bytes:
        packed = self._bytes(None, chunk.offset, chunk.size)
        try:
            data = _UNPACKERS[chunk.compression](packed)
        except (zstd.ZstdError, RuntimeError, OSError) as error:
            raise Damage from error
        if chunk.crc and zlib.crc32(data) != chunk.crc:
            raise Damage
        return data
