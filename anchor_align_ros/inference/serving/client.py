"""A policy that `anchor-align serve` runs elsewhere. It needs no torch."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus

import numpy as np
import urllib3
from numpy.typing import ArrayLike
from pydantic import ValidationError

from anchor_align_ros.errors import InputError, ServerError
from anchor_align_ros.inference.queries import Query, checked_frames, checked_state
from anchor_align_ros.inference.serving.messages import (
    Chunk,
    Description,
    Failure,
    InstructionCheck,
    Message,
    Prediction,
    authorization,
)
from anchor_align_ros.instructions import check_instruction_text

_BRIEF_TIMEOUT_S = 5
_CHUNK_TIMEOUT_S = 120  # for a CPU that others queue for. An arm stops by its own, far shorter limits
_MOST_CONNECTIONS = 32


class RemotePolicy:
    """It gives the actions of the server's `Policy`, bit for bit, and refuses a server whose policy has changed."""

    extra_channels: tuple[str, ...] = ()

    def __init__(self, url: str):
        self._url, self._headers = url.rstrip("/"), {"Content-Type": "application/json"}
        if credentials := authorization():
            self._headers["Authorization"] = credentials
        self._http = urllib3.PoolManager(maxsize=_MOST_CONNECTIONS, retries=False)
        self._about = self._ask("policy", None, Description, _BRIEF_TIMEOUT_S)
        self.cameras, self.profile, self.details = self._about.cameras, self._about.profile, dict(self._about.details)

    def check_instruction(self, instruction: str) -> None:
        check_instruction_text(instruction)
        check = InstructionCheck(identity=self._about.identity, instruction=instruction)
        self._ask("check", check, Message, _BRIEF_TIMEOUT_S)

    def predict(self, images: Mapping[str, ArrayLike], state: ArrayLike, instruction: str) -> np.ndarray:
        about = self._about
        check_instruction_text(instruction)
        frames = dict(zip(self.cameras, map(about.storage.encoded, checked_frames(images, self.cameras)), strict=True))
        values = checked_state(state, about.state_size).tolist()
        query = Prediction(identity=about.identity, instruction=instruction, images=frames, state=values)
        rows = self._ask("predict", query, Chunk, _CHUNK_TIMEOUT_S).actions
        if {(len(rows), len(row)) for row in rows} != {about.chunk_shape}:
            raise ServerError(f"The server at {self._url} sent a chunk that is not of shape {about.chunk_shape}.")
        return np.array(rows)

    def predict_batch(self, queries: Iterable[Query]) -> np.ndarray:
        with ThreadPoolExecutor(min(2 * self._about.batch_size, _MOST_CONNECTIONS)) as pool:
            chunks = list(pool.map(lambda query: self.predict(*query), queries))
        return np.reshape(chunks, (-1, *self._about.chunk_shape))

    def _ask[Answer: Message](self, path: str, body: Message | None, kind: type[Answer], timeout_s: float) -> Answer:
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
