"""Runs the queries that wait together. None is held back to fill a batch."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from anchor_align_ros.errors import ServerError
from anchor_align_ros.inference.inputs import ModelInput
from anchor_align_ros.inference.queries import Answer


class Batcher:
    def __init__(self, run: Callable[[Sequence[ModelInput]], Sequence[Answer]], batch_size: int):
        self._run, self._batch_size = run, batch_size
        self._waiting: dict[asyncio.Future[Answer], ModelInput] = {}
        self._model_thread = ThreadPoolExecutor(1)  # always the same, since torch sets each new one up
        self._draining: asyncio.Task[None] | None = None

    async def answer(self, query: ModelInput) -> Answer:
        answer = asyncio.get_running_loop().create_future()
        self._waiting[answer] = query
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        try:
            return await answer
        finally:
            self._waiting.pop(answer, None)  # a client that has left costs nothing more

    async def _drain(self) -> None:
        while answers := list(islice(self._waiting, self._batch_size)):
            running = self._model_thread.submit(self._run, [self._waiting.pop(answer) for answer in answers])
            [chunks] = await asyncio.gather(asyncio.wrap_future(running), return_exceptions=True)
            for row, answer in enumerate(answers):
                if answer.cancelled():
                    continue
                if isinstance(chunks, BaseException):
                    answer.set_exception(ServerError(f"The model failed: {chunks}"))
                else:
                    answer.set_result(chunks[row])
