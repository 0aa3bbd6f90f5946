"""Requests and replies between two of this user's processes on one machine, as JSON over a Unix socket.

The YAM's worker imports this under i2rt's own Python, so it uses only the standard library.
"""

import json
import os
import socket
import struct
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Client, Connection, Listener
from typing import Any

Handler = Callable[[str, dict[str, Any]], dict[str, Any]]


def link_address(*parts: str) -> str:
    """An abstract name: it has one owner at a time, and vanishes with it."""
    return "\0anchor_align/" + "/".join(parts)


def domain_address(name: str) -> str:
    """For a process that belongs to this ROS domain's graph."""
    return link_address("domain", os.environ.get("ROS_DOMAIN_ID") or "0", name)


def _is_ours(connection: Connection) -> bool:
    with socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as peer:
        _, user, _ = struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return user == os.getuid()


def reply_of(handle: Handler, service: str, request: dict[str, Any]) -> dict[str, Any]:
    try:
        return handle(service, request)
    except Exception as error:  # a server that died of a bad request would drop its arm
        return {"error": str(error) or repr(error)}


class LinkServer:
    """Answers in background threads, one request at a time. An exclusive one serves one client at a time."""

    def __init__(self, address: str, handle: Handler, exclusive: bool = True, lock: Any = None):
        self.clients = 0
        self._handle, self._exclusive, self._lock = handle, exclusive, lock or threading.Lock()
        self._listener = Listener(address, "AF_UNIX")

    def start(self) -> None:
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            connection = self._listener.accept()
            if not _is_ours(connection):
                connection.close()
                continue
            with self._lock:
                is_welcome = not (self._exclusive and self.clients)
                self.clients += is_welcome
            threading.Thread(target=self._serve, args=(connection, is_welcome), daemon=True).start()

    def _serve(self, connection: Connection, is_welcome: bool) -> None:
        try:
            with connection, suppress(EOFError, OSError):
                while True:
                    service, request = json.loads(connection.recv_bytes())
                    reply = {"error": "another arm node already drives this arm"}
                    if is_welcome:
                        with self._lock:
                            reply = reply_of(self._handle, service, request)
                    connection.send_bytes(json.dumps(reply).encode())
        finally:
            with self._lock:
                self.clients -= is_welcome


class LinkTransport:
    """Reports are asked for, one request at a time, so a client that stalls can never block its server."""

    _MAX_UNANSWERED = 64  # well within the socket's buffer, so sending never blocks

    def __init__(self, address: str):
        self._address = address
        self._connection: Connection | None = None
        self._replies: deque[Future[dict[str, Any]]] = deque()
        self._reports: Future[dict[str, Any]] | None = None

    def missing(self, services: Iterable[str]) -> list[str]:
        if self._connection is None:
            with suppress(OSError):
                connection = Client(self._address, "AF_UNIX")
                self._connection = connection if _is_ours(connection) else None
        return [] if self._connection else [f"its socket @{self._address[1:]}"]

    def call(self, service: str, **request: Any) -> Future[dict[str, Any]]:
        self.receive()
        reply: Future[dict[str, Any]] = Future()
        if self._connection is None or len(self._replies) >= self._MAX_UNANSWERED:
            reply.set_result({"error": "its process is gone or frozen"})
            return reply
        self._replies.append(reply)
        try:
            self._connection.send_bytes(json.dumps([service, request]).encode())
        except OSError:
            self.close()
        return reply

    def reports(self) -> list[dict[str, Any]]:
        self.receive()
        if self._reports is not None and not self._reports.done():
            return []
        reply = self._reports.result() if self._reports else {}
        self._reports = self.call("reports")
        return reply.get("reports", [])

    def receive(self, timeout_s: float = 0) -> None:
        try:
            while self._connection is not None and self._replies and self._connection.poll(timeout_s):
                fields, reply = json.loads(self._connection.recv_bytes()), self._replies.popleft()
                if not reply.cancelled():
                    reply.set_result(fields)
        except (EOFError, OSError):
            self.close()

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None
        while self._replies:
            if not (reply := self._replies.popleft()).cancelled():
                reply.set_result({"error": self._cause_of_loss()})

    def _cause_of_loss(self) -> str:
        return "its process is gone"
