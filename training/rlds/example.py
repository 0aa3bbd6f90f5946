"""tf.train.Example on the wire.

The protobuf library would copy a whole episode's images each way, and cannot say where in a file one of them lies.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

Span = tuple[int, int]  # from and to, in the record's bytes
_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = 1, 2, 3
_VARINT, _SIZED, _FIXED32 = 0, 2, 5


def encode_example(features: Mapping[str, np.ndarray | Sequence[bytes]]) -> list[bytes]:
    """Pieces, which make the message when written one after another."""
    entries = []
    for key, values in features.items():
        if not isinstance(values, np.ndarray):
            feature = _field(_BYTES_LIST, [piece for value in values for piece in _field(1, [value])])
        elif values.dtype.kind == "f":
            feature = _field(_FLOAT_LIST, _field(1, [values.astype("<f4").tobytes()]))
        else:
            numbers = values.astype(np.int64).view(np.uint64).ravel().tolist()
            feature = _field(_INT64_LIST, _field(1, [b"".join(map(_varint, numbers))]))
        entries += _field(1, _field(1, [key.encode()]) + _field(2, feature))
    return _field(1, entries)


def _field(number: int, pieces: list[bytes]) -> list[bytes]:
    return [_varint(number << 3 | _SIZED) + _varint(sum(map(len, pieces))), *pieces]


def _varint(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


class Example:
    """A feature is parsed only when it is asked for."""

    def __init__(self, data: bytes):
        self.data = data
        self._features: dict[str, Span] = {}
        for _, features in self._fields((0, len(data))):
            for _, entry in self._fields(features):
                parts = dict(self._fields(entry))
                self._features[data[slice(*parts[1])].decode()] = parts.get(2, (0, 0))

    def spans(self, key: str, kind: int = _BYTES_LIST) -> list[Span]:
        """Where each string lies, or each run of numbers."""
        lists = list(self._fields(self._features[key]))
        if any(number != kind for number, _ in lists):
            raise ValueError(f"{key} is not of the type that features.json gives")
        return [span for _, values in lists for _, span in self._fields(values)]

    def strings(self, key: str) -> list[bytes]:
        return [self.data[start:end] for start, end in self.spans(key)]

    def floats(self, key: str) -> np.ndarray:
        return np.frombuffer(b"".join(self.data[start:end] for start, end in self.spans(key, _FLOAT_LIST)), "<f4")

    def integers(self, key: str) -> np.ndarray:
        numbers = []
        for start, end in self.spans(key, _INT64_LIST):
            while start < end:
                number, start = self._varint_at(start)
                numbers.append(number)
        return np.array(numbers, np.uint64).view(np.int64)

    def _fields(self, span: Span) -> Iterator[tuple[int, Span]]:
        position, end = span
        while position < end:
            tag, start = self._varint_at(position)
            if tag & 7 == _SIZED:
                size, start = self._varint_at(start)
                position = start + size
            elif tag & 7 in (_VARINT, _FIXED32):  # a number that is not packed
                position = start + 4 if tag & 7 == _FIXED32 else self._varint_at(start)[1]
            else:
                raise ValueError("a record is no tf.train.Example")
            if position > end:
                raise ValueError("a field runs past its message")
            yield tag >> 3, (start, position)

    def _varint_at(self, position: int) -> tuple[int, int]:
        number = 0
        for index, byte in enumerate(self.data[position : position + 10]):
            number |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return number, position + index + 1
        raise ValueError("a number has no end")
