"""ROS 1 bags of format 2.0, with or without their index."""

import struct
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

from rosbags.rosbag1.reader import Header, ReaderError, RecordType
from rosbags.typesys.msg import normalize_msgtype

from anchor_align_ros.errors import InputError
from training.bags.storage import Chunk, ChunkedFile, Damage, Entry, Topic

_MAGIC = b"#ROSBAG V2.0\n"
_LENGTH = struct.Struct("<I")


class Ros1File(ChunkedFile):
    def __init__(self, path: Path):
        super().__init__(path)
        if self._bytes(None, 0, len(_MAGIC)) != _MAGIC:
            self.close()
            raise InputError(f"{path.name} is empty or not a ROS 1 bag of format 2.0.")

    def _top_level(self) -> Iterator[Entry | Chunk]:
        return self._walk(None, len(_MAGIC), self._size)

    def _walk(self, packed_in: Chunk | None, start: int, end: int) -> Iterator[Entry | Chunk]:
        try:
            while start < end:
                header, position = self._header(packed_in, start, end)
                (size,) = _LENGTH.unpack(self._bytes(packed_in, position, _LENGTH.size))
                kind, body, start = header.get_uint8("op"), position + _LENGTH.size, position + _LENGTH.size + size
                if kind == RecordType.CHUNK and size:  # one that was never closed has none, and its records follow it
                    yield Chunk(body, size, header.get_string("compression").replace("none", ""))
                if start > end:
                    raise Damage
                if kind == RecordType.MSGDATA:
                    yield Entry(header.get_uint32("conn"), header.get_time("time"), size, (packed_in, body))
                elif kind == RecordType.CONNECTION:
                    self._note_topic(header, self._header(packed_in, position, end)[0])
                elif kind == RecordType.BAGHEADER and not 0 < header.get_uint64("index_pos") <= self._size:
                    self.damage.add("is cut off")
        except ReaderError as error:
            raise Damage from error

    def _header(self, packed_in: Chunk | None, start: int, end: int) -> tuple[Header, int]:
        """Its fields, and where it ends."""
        size = _LENGTH.size + _LENGTH.unpack(self._bytes(packed_in, start, _LENGTH.size))[0]
        if start + size > end:
            raise Damage
        return Header.read(BytesIO(self._bytes(packed_in, start, size))), start + size

    def _note_topic(self, header: Header, details: Header) -> None:
        self.topics[header.get_uint32("conn")] = Topic(
            f"/{header.get_string('topic').lstrip('/')}",
            normalize_msgtype(details.get_string("type")),
            "ros1",
            details.get("message_definition", b"").decode(errors="replace"),
        )
