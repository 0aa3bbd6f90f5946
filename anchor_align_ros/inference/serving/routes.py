"""What the server answers."""

import asyncio
import hashlib
import hmac
import json
import sys
from dataclasses import replace
from http import HTTPStatus

import numpy as np
from aiohttp import web
from aiohttp.typedefs import Handler

from anchor_align_ros.errors import InputError, ServerError, validating
from anchor_align_ros.inference.inputs import MAX_PROMPT_TOKENS, ModelInput
from anchor_align_ros.inference.options import TOKEN_VARIABLE
from anchor_align_ros.inference.policy import Policy
from anchor_align_ros.inference.queries import decoded_frame
from anchor_align_ros.inference.runners import GPU_BUCKET_TOKENS
from anchor_align_ros.inference.serving import authors_protocol
from anchor_align_ros.inference.serving.batcher import Batcher
from anchor_align_ros.inference.serving.messages import (
    MAX_REQUEST_BYTES,
    Chunk,
    Description,
    Failure,
    InstructionCheck,
    Prediction,
)
from anchor_align_ros.robot.fields import Stored

MOST_OPEN_REQUESTS = 128
UPLOAD_TIMEOUT_S = 30
_MERGED_TOKENS = 4  # a character is at most one token, but an instruction's ends may part the prompt's


class Routes:
    def __init__(self, policy: Policy, batch_size: int, authorization: str | None, were_statistics_named: bool = False):
        self._policy, self._authorization = policy, authorization
        self._batcher, self._open_requests = Batcher(policy.run, batch_size), 0
        config = policy.config
        self._about = Description(
            format_version=1,
            identity=hashlib.sha256(json.dumps(policy.details, sort_keys=True).encode()).hexdigest(),
            details=policy.details,
            profile=policy.profile,
            scene=policy.scene,
            cameras=policy.cameras,
            storage=policy.storage,
            state_size=config.state_size,
            chunk_shape=(config.chunk_steps, config.action_size),
            batch_size=batch_size,
            sure_instruction_characters=MAX_PROMPT_TOKENS - len(policy.encode.prompt_ids("a")) - _MERGED_TOKENS,
            were_statistics_named=were_statistics_named,
        )

    async def application(self) -> web.Application:
        await self._warm_up()
        application = web.Application(middlewares=[self._guard], client_max_size=MAX_REQUEST_BYTES)
        posts = {"/check": self._check, "/predict": self._predict, "/act": self._act}
        application.add_routes([web.get("/policy", self._describe), *map(web.post, posts, posts.values())])
        return application

    async def _warm_up(self) -> None:
        """A GPU captures each batch size and prompt length on first use, which no robot should wait for."""
        policy = self._policy
        side_px = policy.storage.stored_px or policy.storage.model_px
        images = dict.fromkeys(policy.cameras, np.zeros((side_px, side_px, 3), np.uint8))
        [query] = policy.encode([(images, np.zeros(policy.config.state_size), "wait")])
        await self._batcher.answer(query)
        for power in range(1, self._about.batch_size.bit_length()):
            for tokens in range(MAX_PROMPT_TOKENS, 0, -GPU_BUCKET_TOKENS):
                await asyncio.gather(*map(self._batcher.answer, [replace(query, prompt_ids=[0] * tokens)] * 2**power))

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """It refuses what it can before any body is read."""
        offered = request.headers.get("Authorization", "").encode(errors="replace")
        if self._authorization and not hmac.compare_digest(offered, self._authorization.encode()):
            return _failure(HTTPStatus.UNAUTHORIZED, f"The token is missing or wrong. Set {TOKEN_VARIABLE} as there.")
        if "Origin" in request.headers:  # a page in the user's browser can reach loopback too
            return _failure(HTTPStatus.FORBIDDEN, "Web pages may not call this server.")
        if (request.content_length or 0) > MAX_REQUEST_BYTES:
            return _failure(HTTPStatus(413), f"A request may hold {MAX_REQUEST_BYTES >> 20} MiB. Send smaller images.")
        if self._open_requests >= MOST_OPEN_REQUESTS:
            return _failure(HTTPStatus.SERVICE_UNAVAILABLE, f"{MOST_OPEN_REQUESTS} requests are waiting already.")
        self._open_requests += 1
        try:
            async with asyncio.timeout(UPLOAD_TIMEOUT_S):  # or a client that vanished would keep its place
                await request.read()
            return await handler(request)
        except TimeoutError:
            return _failure(HTTPStatus.REQUEST_TIMEOUT, f"The request did not arrive within {UPLOAD_TIMEOUT_S} s.")
        except InputError as error:
            return _failure(HTTPStatus.BAD_REQUEST, str(error))
        except web.RequestPayloadError:
            failure = _failure(HTTPStatus.BAD_REQUEST, "The request's body is cut off or damaged.")
            failure.force_close()
            return failure
        except web.HTTPError as error:
            return _failure(HTTPStatus(error.status), error.text or error.reason)
        except ServerError as error:
            print(f"error: {error}", file=sys.stderr, flush=True)
            return _failure(HTTPStatus.INTERNAL_SERVER_ERROR, str(error))
        finally:
            self._open_requests -= 1

    async def _describe(self, _: web.Request) -> web.Response:
        return _reply(self._about)

    async def _check(self, request: web.Request) -> web.Response:
        self._policy.check_instruction(self._read(await request.read(), InstructionCheck).instruction)
        return _reply(Stored())

    async def _predict(self, request: web.Request) -> web.Response:
        query = await asyncio.to_thread(self._our_query, await request.read())
        answer = await self._batcher.answer(query)
        words = None if answer.direction_probabilities is None else answer.direction_probabilities.tolist()
        return _reply(Chunk(actions=answer.actions.tolist(), direction_probabilities=words))

    async def _act(self, request: web.Request) -> web.Response:
        query, is_wrapped = await asyncio.to_thread(self._authors_query, await request.read())
        answer = await self._batcher.answer(query)
        return web.json_response(text=authors_protocol.write_chunk(answer.actions, is_wrapped))

    def _our_query(self, body: bytes) -> ModelInput:
        given = self._read(body, Prediction)
        if set(given.images) != set(cameras := self._policy.cameras):  # before any is decoded
            raise InputError(f"The request must have one image for each of {list(cameras)}.")
        images = {camera: decoded_frame(camera, encoded) for camera, encoded in given.images.items()}
        return self._policy.encode([(images, given.state, given.instruction)], are_stored=True)[0]

    def _authors_query(self, body: bytes) -> tuple[ModelInput, bool]:
        query, is_wrapped = authors_protocol.read_query(body, self._policy.cameras)
        return self._policy.encode([query])[0], is_wrapped

    def _read[Body: InstructionCheck](self, body: bytes, kind: type[Body]) -> Body:
        with validating("The request"):
            given = kind.model_validate_json(body)
        if given.identity != self._about.identity:
            raise web.HTTPConflict(
                text="It now runs another policy than when this client connected. Restart the client."
            )
        return given


def _reply(message: Stored, status: HTTPStatus = HTTPStatus.OK) -> web.Response:
    return web.json_response(text=message.model_dump_json(), status=status)


def _failure(status: HTTPStatus, cause: str) -> web.Response:
    return _reply(Failure(error=cause.encode(errors="replace").decode()), status)
