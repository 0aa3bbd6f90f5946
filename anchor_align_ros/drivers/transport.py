"""The thin part of a driver, and the waiting that all drivers do on it."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from typing import Any, Protocol

from anchor_align_ros.control.driver import Clock, Steps
from anchor_align_ros.control.watchdog import TIMEOUT_SHARE
from anchor_align_ros.errors import ArmFault

Fields = dict[str, Any]
MIN_REPORT_RATE_HZ = 30
SETUP_TIMEOUT_S = 5.0  # releasing an xArm's brakes takes over a second
CONNECT_TIMEOUT_S = 25.0
_MAX_UNANSWERED = 5
_RATE_WINDOW_S = 1.0


class Reply(Protocol):
    def done(self) -> bool: ...

    def result(self) -> Fields: ...

    def cancel(self) -> object: ...


class Transport(Protocol):
    """Carries a vendor's own requests and reports, in its own units. It never blocks."""

    def missing(self, services: Iterable[str]) -> list[str]:
        """The full names of those that cannot be called yet."""

    def call(self, service: str, **request: Any) -> Reply:
        """A reply with an `error` says that the request could not be carried out."""

    def receive(self) -> None:
        """Completes the calls whose replies have come."""

    def reports(self) -> list[Fields]:
        """Those that have come since the last call."""


def answered(reply: Fields) -> Reply:
    future: Future[Fields] = Future()
    future.set_result(reply)
    return future


class Peer:
    """One vendor process. Silence, and any reply that `refusal` explains, raise ArmFault."""

    def __init__(
        self,
        name: str,
        transport: Transport,
        clock: Clock,
        timeout_s: float,
        refusal: Callable[[Fields], str | None] = lambda _: None,
    ):
        self.name, self.transport, self.clock = name, transport, clock
        self._timeout_s, self._refusal = TIMEOUT_SHARE * timeout_s, refusal
        self._told: deque[tuple[str, float, Reply]] = deque()
        self._stop: tuple[str, Callable[[], bool], Fields] | None = None
        self._stop_reply, self._stop_sent_s = answered({}), 0.0
        self._reported_s = clock.steady_s()

    def wait_for_services(self, services: Iterable[str], advice: str) -> Steps:
        deadline_s = self.clock.steady_s() + CONNECT_TIMEOUT_S
        while missing := self.transport.missing(services):
            if self.clock.steady_s() > deadline_s:
                raise ArmFault(f"{self.name} does not offer {', '.join(missing)}. {advice}")
            yield

    def wait_for_reports(self, take: Callable[[], int], advice: str) -> Steps:
        """Refuses state that comes too slowly to control by. `take` handles new reports and counts them."""
        deadline_s = self.clock.steady_s() + SETUP_TIMEOUT_S
        while not take() and self.clock.steady_s() < deadline_s:
            yield
        count, deadline_s = 0, self.clock.steady_s() + _RATE_WINDOW_S
        while (count := count + take()) < MIN_REPORT_RATE_HZ * _RATE_WINDOW_S:
            if self.clock.steady_s() > deadline_s:
                raise ArmFault(
                    f"{self.name} reports its state at {count / _RATE_WINDOW_S:.0f} Hz, and control needs "
                    f"{MIN_REPORT_RATE_HZ} Hz. {advice}"
                )
            yield

    def ask(self, service: str, timeout_s: float = SETUP_TIMEOUT_S, **request: Any) -> Generator[None, None, Fields]:
        reply, deadline_s = self.transport.call(service, **request), self.clock.steady_s() + timeout_s
        while not reply.done():
            if self.clock.steady_s() > deadline_s:
                raise ArmFault(f"{self.name} did not answer {service} within {timeout_s:g} s.")
            yield
            self.transport.receive()
        return self.checked(service, reply.result())

    def tell(self, service: str, **request: Any) -> None:
        """The reply is checked by a later `check_replies`."""
        self._told.append((service, self.clock.steady_s(), self.transport.call(service, **request)))

    def is_ready(self) -> bool:
        return len(self._told) < _MAX_UNANSWERED

    def check_replies(self) -> None:
        if not self.is_stopped() and self.clock.steady_s() - self._stop_sent_s > self._timeout_s:
            self._send_stop()
        while self._told and self._told[0][2].done():
            service, _, reply = self._told.popleft()
            self.checked(service, reply.result())
        if self._told and self.clock.steady_s() - self._told[0][1] > self._timeout_s:
            raise ArmFault(f"{self.name} did not answer {self._told[0][0]} within limits.driver_timeout_s.")

    def checked(self, service: str, reply: Fields) -> Fields:
        if cause := self._cause(reply):
            raise ArmFault(f"{self.name} refused {service}: {cause}.")
        return reply

    def count_reports(self, count: int) -> int:
        if count:
            self._reported_s = self.clock.steady_s()
        return count

    def is_reporting(self) -> bool:
        return self.clock.steady_s() - self._reported_s <= self._timeout_s

    def check_reporting(self) -> None:
        if not self.is_reporting():
            raise ArmFault(
                f"{self.name} has sent no state within limits.driver_timeout_s. Check its process and cable."
            )

    def forget_replies(self) -> None:
        self._told.clear()

    def stop(self, service: str, shows: Callable[[], bool] = lambda: True, **request: Any) -> None:
        """Sends a stop, and repeats it until it is answered and, where a report can tell, `shows`."""
        self.forget_replies()
        self._stop = service, shows, request
        self._send_stop()

    def is_stopped(self) -> bool:
        self.transport.receive()
        reply = self._stop_reply
        if self._stop is not None and reply.done() and not self._cause(reply.result()) and self._stop[1]():
            self._stop = None  # from here on the arm is its user's again
        return self._stop is None

    def wait_until_stopped(self) -> Steps:
        """Or a late repeat of the last stop would end the next motion."""
        deadline_s = self.clock.steady_s() + SETUP_TIMEOUT_S
        while not self.is_stopped():
            if self.clock.steady_s() > deadline_s:
                raise ArmFault(f"{self.name} has not confirmed its last stop.")
            yield

    def _send_stop(self) -> None:
        assert self._stop is not None
        service, _, request = self._stop
        self._stop_reply.cancel()
        self._stop_reply, self._stop_sent_s = self.transport.call(service, **request), self.clock.steady_s()

    def _cause(self, reply: Fields) -> str | None:
        return reply.get("error") or self._refusal(reply)
