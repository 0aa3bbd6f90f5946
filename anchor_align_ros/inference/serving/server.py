"""`anchor-align serve`."""

import logging
import socket
from contextlib import suppress
from ipaddress import ip_address

from aiohttp import web
from aiohttp.http import HttpProcessingError

from anchor_align_ros.errors import InputError
from anchor_align_ros.inference.chunk_policy import load_trained
from anchor_align_ros.inference.options import TOKEN_VARIABLE, PolicyOptions
from anchor_align_ros.inference.serving.messages import authorization


def serve(options: PolicyOptions, host: str, port: int, batch_size: int) -> None:
    credentials = authorization()
    with _bound(host, port, credentials is not None) as listener:
        policy = load_trained(options, with_sha256=True)
        from anchor_align_ros.inference.serving.routes import Routes  # only now, so that a bad address is told at once

        # A CPU runs queries one by one, so in a batch the first would only wait for the last.
        routes = Routes(
            policy, 1 if policy.details["device"] == "cpu" else batch_size, credentials, bool(options.statistics_key)
        )
        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        ready = f"Serving {options.checkpoint} in {policy.details['precision']} on {policy.details['device']} at {url}"
        # A malformed request is its sender's fault, and aiohttp's report of it would quote the token.
        logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
        with suppress(KeyboardInterrupt):  # being told to stop is a server's normal end
            web.run_app(
                routes.application(),
                sock=listener,
                print=lambda _: print(ready, flush=True),
                access_log=None,
                handle_signals=False,
                handler_cancellation=True,
                shutdown_timeout=0.5,
            )


def _is_our_fault(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError))


def _bound(host: str, port: int, has_token: bool) -> socket.socket:
    """It does not listen yet, so while the model loads a client is refused, and not left waiting."""
    try:
        address = ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        raise InputError(f"The host {host!r} is not an IP address. Give one of this machine's.") from None
    if not (address.is_loopback or has_token):
        raise InputError(
            f"Other machines can reach {address}, so it needs a token. Set {TOKEN_VARIABLE} here and on the robot "
            "to the output of `openssl rand -hex 24`, or stay on loopback behind `ssh -L`."
        )
    listener = socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((str(address), port))
    except OSError as error:
        listener.close()
        raise InputError(f"Port {port} of {address} cannot be used: {error.strerror}. Choose another.") from None
    return listener
