"""Messages between an evaluation and its own workers, whose Python and NumPy may be years apart."""

from __future__ import annotations

import io
import pickle
import socket
from typing import Any

import numpy as np


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """NumPy's own pickles name modules that differ between its versions."""
        if isinstance(value, np.ndarray):
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))
        if isinstance(value, np.generic):
            return type(value.item()), (value.item(),)
        return NotImplemented


class Wire:
    def __init__(self, end: socket.socket):
        self._end, self._incoming = end, end.makefile("rb")

    def send(self, message: Any) -> None:
        _Pickler(encoded := io.BytesIO(), protocol=4).dump(message)
        self._end.sendall(encoded.getbuffer())

    def receive(self) -> Any:
        return pickle.load(self._incoming)

    def close(self) -> None:
        self._incoming.close()
        self._end.close()
