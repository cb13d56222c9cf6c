"""One call's deadline and cancellation, and its attempts on one node after another."""

import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar
from uuid import UUID

import grpc

from . import errors
from ._server import Responses, Server

_FIRST_PAUSE = 0.01
_LONGEST_PAUSE = 0.25
# Past this many seconds gRPC's clock overflows, and a call times out at once.
_LONGEST_TIMEOUT = 1e8

T = TypeVar("T")


class Cancellation:
    """Cancels, from any thread, every call that it is given to, now and later."""

    def __init__(self) -> None:
        self._cancelled = threading.Event()
        self._running: set[Responses] = set()

    def cancel(self) -> None:
        self._cancelled.set()
        for responses in self._running.copy():
            responses.cancel()

    @contextmanager
    def _watch(self, responses: Responses) -> Iterator[None]:
        self._running.add(responses)
        try:
            # `cancel` sets the flag and then looks at the calls, so one of the two sees the other.
            if self._cancelled.is_set():
                responses.cancel()
            yield
        finally:
            self._running.discard(responses)
            responses.cancel()


class Servers:
    """The nodes that a client knows, and the one that its calls go to first."""

    def __init__(self, servers: Sequence[Server]) -> None:
        self.all = servers
        self.current = 0
        self.closed = False

    def close(self) -> None:
        self.closed = True
        for server in self.all:
            server.close()


class Call:
    def __init__(
        self,
        servers: Servers,
        method: str,
        request: bytes,
        timeout: float | None,
        cancellation: Cancellation | None = None,
        request_id: UUID | None = None,
    ) -> None:
        self._servers, self._method, self._request, self._request_id = servers, method, request, request_id
        self._deadline = None if timeout is None else time.monotonic() + min(timeout, _LONGEST_TIMEOUT)
        self._cancellation = cancellation or Cancellation()

    def retrying(self, window: float, read: Callable[[Generator[bytes, None, None]], T]) -> T:
        """Sends the same request to each node in turn, until `read` gets through one's responses."""
        servers, pause, give_up = self._servers, _FIRST_PAUSE, None
        index = servers.current
        while True:
            failures = []
            for _ in servers.all:
                try:
                    return read(self._responses(servers.all[index]))
                except errors.Unavailable as error:
                    failures.append(error.message)
                index = servers.current = (index + 1) % len(servers.all)
                give_up = give_up or time.monotonic() + window
            if give_up is None or time.monotonic() >= give_up:
                raise self._named(errors.Unavailable("; ".join(dict.fromkeys(failures))))
            left = self._seconds_left()
            self._cancellation._cancelled.wait(pause if left is None else min(pause, left))
            pause = min(pause * 2, _LONGEST_PAUSE)

    def _responses(self, server: Server) -> Generator[bytes, None, None]:
        responses = server.call(self._method, self._request, self._seconds_left())
        with self._cancellation._watch(responses):
            try:
                yield from responses
            except grpc.RpcError as failure:
                error = server.error(failure)
                if failure.code() == grpc.StatusCode.DEADLINE_EXCEEDED and isinstance(error, errors.Unavailable):
                    error = _timed_out()
                elif isinstance(error, errors.Unavailable):
                    self._seconds_left()
                raise self._named(error) from None

    def _seconds_left(self) -> float | None:
        """Raises if the call is not to go on."""
        if self._servers.closed:
            raise self._named(errors.InterfaceError("the client is closed"))
        if self._cancellation._cancelled.is_set():
            raise self._named(errors.Cancelled("the call was cancelled")) from None
        if self._deadline is None:
            return None
        if (left := self._deadline - time.monotonic()) <= 0:
            raise self._named(_timed_out()) from None
        return left

    def _named(self, error: errors.Error) -> errors.Error:
        error.request_id = self._request_id
        return error


def _timed_out() -> errors.Timeout:
    return errors.Timeout(
        "the call passed its deadline",
        "A write may still take effect; to be sure, send it again under the error's request_id",
    )
