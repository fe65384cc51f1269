"""Sends requests to the supervisor, and sends them again where that is safe."""

import json
import os
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import Any, TypeAlias, TypeVar, cast

import httpx

from .. import models
from .._endpoint import Endpoint
from .._error import error_from
from .._model import M, decoder
from .._request import Request, encode
from .._retry import Retries
from ..errors import BulkheadError, Internal, Unreachable
from .runtime import sleep

T = TypeVar("T")

Content: TypeAlias = Callable[[], bytes | AsyncIterator[bytes]]
"""Returns a request's body from its start, once for each attempt."""

_MAX_IDLE = 64
_NOT_OURS = "check that a Bulkhead supervisor listens there"
# Until a supervisor has answered, the likely cause of a failure is a wrong address, which should show quickly.
_FIRST_PATIENCE = 3.0
# A command may take any time, so reads have no timeout. TCP's own probes notice a supervisor's host that is gone.
_TIMEOUTS = {"timeout": httpx.Timeout(None, connect=10).as_dict()}
_TCP_OPTIONS = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), value)
    for name, value in {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}.items()
    if hasattr(socket, name)
]


class AsyncTransport:
    """The connections to one supervisor, of which there are as many as there are calls under way.

    Each has an httpx transport to itself, because httpx's own pool examines every connection on every request.
    """

    def __init__(self, endpoint: Endpoint, retry_for: float) -> None:
        self.endpoint, self._retry_for = endpoint, retry_for
        self._idle: list[httpx.AsyncHTTPTransport] = []
        self._pid = os.getpid()
        self._answered = False

    async def close(self) -> None:
        """Drop the idle connections."""
        idle, self._idle = self._idle, []
        for connection in idle:
            await connection.aclose()

    def retries(self) -> Retries:
        return Retries(self._retry_for if self._answered else min(self._retry_for, _FIRST_PATIENCE))

    async def call(self, request: Request[T], content: Content | None = None) -> T:
        """Return the decoded reply."""
        data = await self.read(request, content)
        return cast(T, decoder(request.reply)(self._parse(data)) if request.reply else None)

    async def read(self, request: Request[Any], content: Content | None = None) -> bytes:
        """Return the reply's bytes."""
        retries = self.retries()
        while True:
            try:
                async with self.attempt(request, content) as response:
                    with self.explaining():
                        return await response.aread()
            except BulkheadError as error:
                if (delay := retries.delay_after(error, request)) is None:
                    raise
            await sleep(delay)

    @asynccontextmanager
    async def open(self, request: Request[Any]) -> AsyncIterator[httpx.Response]:
        """Yield a reply whose body is yet to be read. Once it has begun, there is no further attempt."""
        retries, begun = self.retries(), False
        while True:
            try:
                async with self.attempt(request) as response:
                    begun = True
                    yield response
                    return
            except BulkheadError as error:
                if begun or (delay := retries.delay_after(error, request)) is None:
                    raise
            await sleep(delay)

    async def chunks(self, request: Request[Any]) -> AsyncGenerator[bytes, None]:
        """Yield the reply's bytes as they come."""
        async with self.open(request) as response:
            with self.explaining():
                async for chunk in response.aiter_bytes():
                    yield chunk

    async def lines(self, request: Request[Any], kind: type[M]) -> AsyncGenerator[M, None]:
        """Yield the object on each line of the reply."""
        rest = b""
        async with aclosing(self.chunks(request)) as chunks:
            async for chunk in chunks:
                *lines, rest = (rest + chunk).split(b"\n")
                for line in filter(bytes.strip, lines):
                    yield kind.from_json(self._parse(line))

    @asynccontextmanager
    async def attempt(
        self, request: Request[Any], content: Content | None = None, headers: Mapping[str, str] | None = None
    ) -> AsyncIterator[httpx.Response]:
        """Send a request once, and yield its reply unless that is an error."""
        outgoing = httpx.Request(
            request.method,
            self.endpoint.url + request.target(),
            headers={**self.endpoint.headers, "X-Request-Id": request.id, "Content-Type": request.media, **(headers or {})},
            content=content() if content else encode(request.body) if request.body else None,
            extensions=_TIMEOUTS,
        )
        connection, reusable = self._connection(), False
        try:
            with self.explaining():
                response = await connection.handle_async_request(outgoing)
            self._answered = True
            async with aclosing(response):
                if response.status_code >= httpx.codes.MULTIPLE_CHOICES:
                    raise await self._refusal(response)
                yield response
            reusable = True
        finally:
            if reusable and len(self._idle) < _MAX_IDLE:
                self._idle.append(connection)
            else:
                await connection.aclose()

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn httpx's errors into ours."""
        try:
            yield
        except httpx.TransportError as cause:
            raise self.endpoint.unreachable(cause) from cause

    def _connection(self) -> httpx.AsyncHTTPTransport:
        if self._pid != os.getpid():  # A forked worker must not use its parent's sockets.
            self._idle, self._pid = [], os.getpid()
        try:
            return self._idle.pop()
        except IndexError:
            options = None if self.endpoint.socket else _TCP_OPTIONS
            return httpx.AsyncHTTPTransport(uds=self.endpoint.socket, verify=self.endpoint.tls, socket_options=options)

    async def _refusal(self, response: httpx.Response) -> BulkheadError:
        with self.explaining():
            data = await response.aread()
        try:
            return error_from(models.Error.from_json(json.loads(data)["error"]))
        except (ValueError, LookupError, TypeError, AttributeError):
            # A proxy answers with one of these while the supervisor behind it restarts.
            kind = Unreachable if response.status_code in (502, 503, 504) else Internal
            return kind(f"{self.endpoint} answered with status {response.status_code}: {data[:200]!r}", _NOT_OURS)

    def _parse(self, data: bytes) -> Any:
        try:
            return json.loads(data)
        except ValueError:
            raise Internal(f"cannot read the reply of {self.endpoint} as JSON: {data[:200]!r}", _NOT_OURS) from None
