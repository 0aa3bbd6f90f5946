"""TFRecord framing: a length and a payload, each followed by its checksum."""

import struct
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import BinaryIO, NamedTuple

import google_crc32c

from anchor_align_ros.errors import InputError
from training.files import read_at

_HEAD, _TAIL = struct.Struct("<QI"), struct.Struct("<I")
FRAMING_BYTES = _HEAD.size + _TAIL.size


class Place(NamedTuple):
    """Of a record's payload."""

    path: Path
    offset: int
    size: int


def _checksum(pieces: Sequence[bytes]) -> int:
    crc = reduce(google_crc32c.extend, pieces, 0)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def write_record(file: BinaryIO, pieces: Sequence[bytes]) -> None:
    size = sum(map(len, pieces))
    file.writelines([_HEAD.pack(size, _checksum([size.to_bytes(8, "little")])), *pieces, _TAIL.pack(_checksum(pieces))])


def find_records(path: Path) -> list[Place]:
    places, offset, end = [], 0, path.stat().st_size
    with path.open("rb") as file:
        while offset < end:
            file.seek(offset)
            head = file.read(_HEAD.size).ljust(_HEAD.size, b"\0")
            size, checksum = _HEAD.unpack(head)
            if checksum != _checksum([head[:8]]) or offset + FRAMING_BYTES + size > end:
                raise _damaged(path, offset)
            places.append(Place(path, offset + _HEAD.size, size))
            offset += FRAMING_BYTES + size
    return places


def read_record(place: Place) -> bytes:
    payload = read_at(*place)
    if read_at(place.path, place.offset + place.size, _TAIL.size) != _TAIL.pack(_checksum([payload])):
        raise _damaged(place.path, place.offset)
    return payload


def _damaged(path: Path, offset: int) -> InputError:
    return InputError(f"{path} is cut off or damaged at byte {offset}. Copy or convert the dataset again.")
