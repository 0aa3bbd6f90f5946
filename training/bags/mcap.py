"""MCAP files, which Jazzy records. The layout is at https://mcap.dev/spec."""

import struct
from collections.abc import Iterator
from pathlib import Path

from rosbags.typesys.msg import normalize_msgtype

from anchor_align_ros.errors import InputError
from training.bags.storage import Chunk, ChunkedFile, Damage, Entry, Topic

_MAGIC = b"\x89MCAP0\r\n"
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _DATA_END = 0x03, 0x04, 0x05, 0x06, 0x0F
_RECORD = struct.Struct("<BQ")  # its kind and size
_MESSAGE_HEAD = struct.Struct("<H4xQ8x")  # the channel and the time of receipt
_CHUNK_HEAD = struct.Struct("<24xII")  # the checksum, and the length of the compression's name
_FOOTER = struct.Struct("<9xQ12x8s")  # where the summary starts, and the closing magic
_PEEK_BYTES = 64  # covers each of those heads


def _texts(body: bytes, position: int, count: int) -> Iterator[str]:
    for _ in range(count):
        (size,) = struct.unpack_from("<I", body, position)
        position += 4 + size
        yield body[position - size : position].decode(errors="replace")


class McapFile(ChunkedFile):
    def __init__(self, path: Path):
        super().__init__(path)
        self._schemas: dict[int, tuple[str, str]] = {0: ("", "")}
        self._has_ended = False
        if self._bytes(None, 0, len(_MAGIC)) != _MAGIC:
            self.close()
            raise InputError(f"{path.name} is empty or not an MCAP file.")

    def _top_level(self) -> Iterator[Entry | Chunk]:
        self._read_summary()
        self._has_ended = False
        yield from self._walk(None, len(_MAGIC), self._size)
        if not self._has_ended:
            raise Damage

    def _read_summary(self) -> None:
        """It repeats the topics, so one damaged chunk does not take their later messages with it."""
        if (footer := self._size - _FOOTER.size) > 0:
            start, magic = _FOOTER.unpack(self._bytes(None, footer, _FOOTER.size))
            if start and magic == _MAGIC:
                list(self._intact(self._walk(None, start, footer), "has a damaged index"))

    def _walk(self, packed_in: Chunk | None, start: int, end: int) -> Iterator[Entry | Chunk]:
        while start < end:
            head = self._bytes(packed_in, start, _PEEK_BYTES)
            kind, size = _RECORD.unpack_from(head)
            body, start = start + _RECORD.size, start + _RECORD.size + size
            if kind == _CHUNK:  # even if it is cut off, for the messages before the cut
                crc, length = _CHUNK_HEAD.unpack_from(head, _RECORD.size)
                compression = head[_RECORD.size + _CHUNK_HEAD.size :][:length].decode()
                records = body + _CHUNK_HEAD.size + length + 8
                yield Chunk(records, max(start - records, 0), compression, crc)
            if kind == 0 or start > end or (kind == _MESSAGE and size < _MESSAGE_HEAD.size):
                raise Damage
            if kind == _MESSAGE:
                channel, received_ns = _MESSAGE_HEAD.unpack_from(head, _RECORD.size)
                yield Entry(channel, received_ns, size - _MESSAGE_HEAD.size, (packed_in, body + _MESSAGE_HEAD.size))
            elif kind in (_SCHEMA, _CHANNEL):
                self._note(kind, self._bytes(packed_in, body, size))
            elif kind == _DATA_END:
                self._has_ended = True
                return

    def _note(self, kind: int, body: bytes) -> None:
        number, schema = struct.unpack_from("<HH", body)
        if kind == _SCHEMA:
            name, _, definition = _texts(body, 2, 3)
            self._schemas[number] = normalize_msgtype(name) if name.count("/") == 1 else name, definition
        else:
            name, encoding = _texts(body, 4, 2)
            message_type, definition = self._schemas[schema]
            self.topics[number] = Topic(f"/{name.lstrip('/')}", message_type, encoding, definition)
