"""A policy that `anchor-align serve` runs elsewhere. It needs no torch."""

import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from http import HTTPStatus
from multiprocessing.pool import ThreadPool

import numpy as np
import urllib3
from numpy.typing import ArrayLike
from pydantic import ValidationError

from anchor_align_ros.errors import InputError, ServerError
from anchor_align_ros.inference.options import checked_url
from anchor_align_ros.inference.queries import Answer, Query, checked_frames, checked_state
from anchor_align_ros.inference.serving.messages import (
    Chunk,
    Description,
    Failure,
    InstructionCheck,
    Prediction,
    authorization,
)
from anchor_align_ros.instructions import check_instruction_text
from anchor_align_ros.robot.fields import Stored

_BRIEF_TIMEOUT_S = 5
_CHUNK_TIMEOUT_S = 120  # for a CPU that others queue for. An arm stops by its own, far shorter limits
_MOST_CONNECTIONS = 32
# A machine that has vanished is noticed within seconds, however long its model may take.
_SOCKET_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 1),
    (socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * _BRIEF_TIMEOUT_S),
]


class RemotePolicy:
    """It gives the actions of the server's `Policy`, and refuses a server whose policy has changed."""

    extra_channels: tuple[str, ...] = ()

    def __init__(self, url: str):
        self._url = checked_url(url).rstrip("/").removesuffix("/act")  # the authors' clients name that path
        self._headers = {"Content-Type": "application/json"}
        if credentials := authorization():
            self._headers["Authorization"] = credentials
        self._http = urllib3.PoolManager(maxsize=_MOST_CONNECTIONS, retries=False, socket_options=_SOCKET_OPTIONS)
        self._about = self._ask("policy", None, Description, _BRIEF_TIMEOUT_S)
        self.cameras, self.profile, self.details = self._about.cameras, self._about.profile, dict(self._about.details)
        self.scene = self._about.scene

    def check_statistics(self, key: str | None, benchmark: str | None) -> None:
        """Refuses a server whose statistics are not those that these would choose from its checkpoint."""
        served = self.details["statistics_key"]
        wanted = key or (benchmark if self._about.were_statistics_named else None)
        if wanted and served not in (wanted, f"{wanted}_no_noops"):
            raise InputError(
                f"The server uses the statistics {served!r}, and not {wanted!r}. "
                "Start it with those, or name its own here with --statistics-key."
            )

    def check_instruction(self, instruction: str) -> None:
        check_instruction_text(instruction)
        if instruction.isascii() and len(instruction) <= self._about.sure_instruction_characters:
            return  # a node asks between two heartbeats, which must not wait for the network
        check = InstructionCheck(identity=self._about.identity, instruction=instruction)
        self._ask("check", check, Stored, _BRIEF_TIMEOUT_S)

    def predict(self, images: Mapping[str, ArrayLike], state: ArrayLike, instruction: str) -> np.ndarray:
        return self.answer(images, state, instruction).actions

    def answer(self, images: Mapping[str, ArrayLike], state: ArrayLike, instruction: str) -> Answer:
        about = self._about
        check_instruction_text(instruction)
        frames = dict(zip(self.cameras, map(about.storage.encoded, checked_frames(images, self.cameras)), strict=True))
        values = checked_state(state, about.state_size).tolist()
        query = Prediction(identity=about.identity, instruction=instruction, images=frames, state=values)
        chunk = self._ask("predict", query, Chunk, _CHUNK_TIMEOUT_S)
        rows, words = chunk.actions, chunk.direction_probabilities
        if {(len(rows), len(row)) for row in rows} != {about.chunk_shape}:
            raise ServerError(f"The server at {self._url} sent a chunk that is not of shape {about.chunk_shape}.")
        return Answer(np.array(rows), None if words is None else np.array(words))

    def predict_batch(self, queries: Iterable[Query]) -> np.ndarray:
        if len(queries := list(queries)) <= 1:
            chunks = [self.predict(*query) for query in queries]
        else:  # Ctrl-C need not wait for this pool's threads, as it would for an executor's
            with ThreadPool(min(2 * self._about.batch_size, _MOST_CONNECTIONS)) as pool:
                chunks = pool.starmap(self.predict, queries, chunksize=1)
        return np.reshape(chunks, (-1, *self._about.chunk_shape))

    def _ask[Answer: Stored](self, path: str, body: Stored | None, kind: type[Answer], timeout_s: float) -> Answer:
        try:
            response = self._http.request(
                "POST" if body else "GET",
                f"{self._url}/{path}",
                body=body.model_dump_json().encode() if body else None,
                headers=self._headers,
                timeout=urllib3.Timeout(connect=_BRIEF_TIMEOUT_S, read=timeout_s),
            )
        except urllib3.exceptions.HTTPError as error:
            raise ServerError(
                f"The server at {self._url} does not answer ({error.__cause__ or error.__context__ or error}). "
                "Check the address, the network and that `anchor-align serve` is ready."
            ) from None
        with suppress(ValidationError):
            if response.status == HTTPStatus.OK:
                return kind.model_validate_json(response.data)
            cause = Failure.model_validate_json(response.data).error
            if response.status == HTTPStatus.BAD_REQUEST:
                raise InputError(cause)
            raise ServerError(f"The server at {self._url} refuses: {cause}")
        raise ServerError(
            f"The answer of {self._url} (status {response.status}) is not this version's. "
            "Give the URL that `anchor-align serve` prints, and install the same version on both machines."
        )
