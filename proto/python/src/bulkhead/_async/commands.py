"""Commands that are running, and their output."""

from __future__ import annotations

import codecs
import json
import logging
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from .. import _routes as routes
from .. import models
from .._error import checked, error_from
from .._options import to_base64, to_bytes
from .._output import Output
from .._request import Request, encode, repeatable
from .._units import Duration, Strings, millis, seconds, strings
from ..errors import BulkheadError, CommandNotFound, DeadlineExceeded, SandboxNotFound, SandboxNotRunning
from . import websocket
from .runtime import sleep, uninterrupted
from .transport import AsyncTransport

# The supervisor cannot always see that a caller has left, so each request waits for a limited time.
LONGEST_WAIT = 60.0
INPUT_CHUNK = 512 << 10
"""The most input that goes into one request. Even a small sandbox takes that much."""
# A kill may overtake the request that starts its command. It is sent again for this long.
_START_DELAY = 2.0

log = logging.getLogger("bulkhead")


class AsyncCommand:
    """A command that has been started. It goes on whether or not anyone waits for it."""

    id: str

    def __init__(self, transport: AsyncTransport, sandbox: str, id: str) -> None:
        self._transport, self._sandbox, self.id = transport, sandbox, id

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    async def status(self) -> models.Command:
        return await self._transport.call(routes.get_command(self._sandbox, self.id))

    async def wait(self, timeout: Duration | None = None, *, check: bool = False, binary: bool = False) -> models.Result:
        """Return the result. If `timeout` runs out first, raise DeadlineExceeded and leave the command running."""
        deadline = time.monotonic() + (float("inf") if timeout is None else seconds(timeout))
        while True:
            wait = millis(max(0, min(deadline - time.monotonic(), LONGEST_WAIT)))
            request = routes.get_command(self._sandbox, self.id, wait_ms=wait, encoding="base64" if binary else None)
            if result := (await self._transport.call(request)).result:
                return checked(result, check)
            if time.monotonic() >= deadline:
                raise DeadlineExceeded(f"the command {self.id} is still running", "wait again, or kill it")

    async def kill(
        self, *, grace: Duration | None = None, reason: str | None = None, limit: models.Limit | None = None
    ) -> models.Command:
        """Send TERM to the command and all its descendants, then KILL after `grace`, and return once they are gone.

        `reason` goes into the result's message, and `limit`, one that you are enforcing, into its `limits_hit`.
        """
        body = routes.KillRequest(grace_ms=millis(grace), reason=reason, limit=limit)
        return await self._transport.call(repeatable(routes.kill_command(self._sandbox, self.id, body)))

    async def signal(self, signal: str | int) -> models.Command:
        """Signal the command's process group, as a terminal would."""
        body = routes.SignalRequest(signal=signal if isinstance(signal, str) else str(int(signal)))
        return await self._transport.call(routes.signal_command(self._sandbox, self.id, body))

    async def send(self, data: bytes | str = b"", *, close: bool = False) -> None:
        """Write to a command that has `open_stdin` or a terminal. `close` ends its input after the data."""
        data = to_bytes(data)
        for start in range(0, len(data) or 1, INPUT_CHUNK):
            end = start + INPUT_CHUNK
            body = routes.InputRequest(data=to_base64(data[start:end]), encoding="base64", close=close and end >= len(data))
            await self._transport.call(routes.send_input(self._sandbox, self.id, body))

    async def resize(self, rows: int, cols: int) -> None:
        """Change the size of the command's terminal."""
        request = routes.resize_terminal(self._sandbox, self.id, routes.WindowSize(rows=rows, cols=cols))
        await self._transport.call(repeatable(request))

    async def expect(
        self, patterns: Strings = (), *, timeout: Duration = 30, offset: int = 0, stream: models.Stream = "stdout"
    ) -> models.ExpectReply:
        """Read output from `offset` until one of the RE2 patterns matches, the command ends or the time is up."""
        body = routes.ExpectRequest(
            patterns=strings(patterns), stream=stream, offset=offset, timeout_ms=millis(timeout), encoding="text"
        )
        return await self._transport.call(routes.expect_output(self._sandbox, self.id, body))

    def attach(self, *, stdout_offset: int = 0, stderr_offset: int = 0, live: bool = False) -> AsyncStream:
        """Follow the output from the given bytes on. Leaving this stream does not kill the command.

        A `live` stream starts at the present end instead. It gets every later byte, and the command waits for it.
        It raises if its connection breaks, since it cannot go on where it was.
        """
        return AsyncStream(self._transport, self._sandbox, self.id, None, (stdout_offset, stderr_offset), live)

    @asynccontextmanager
    async def _killed_if_interrupted(self) -> AsyncIterator[None]:
        try:
            yield
        except BulkheadError:
            raise
        except BaseException:
            await uninterrupted(self._abandon)
            raise

    async def _abandon(self) -> None:
        """Kill a command that nobody will wait for. A failure must not hide the exception that is under way."""
        deadline = time.monotonic() + _START_DELAY
        try:
            while time.monotonic() < deadline:
                with suppress(CommandNotFound):
                    await self.kill(reason="its caller stopped waiting for it")
                    return
                await sleep(0.05)
        except (SandboxNotFound, SandboxNotRunning):
            pass
        except BulkheadError as error:
            log.warning("cannot kill the command %s in %s: %s", self.id, self._sandbox, error)


class AsyncStream(AsyncCommand):
    """A command whose output is read as it comes. After a broken connection it goes on where it was.

    async with box.stream("make test") as run:
        async for output in run:
            print(output.text, end="")
    print(run.result.outcome)
    """

    def __init__(
        self,
        transport: AsyncTransport,
        sandbox: str,
        id: str,
        start: routes.ExecRequest | None,
        offsets: tuple[int, int] = (0, 0),
        live: bool = False,
    ) -> None:
        super().__init__(transport, sandbox, id)
        self._start, self._owns_command = start, start is not None
        self._live = live
        self._offsets = {"stdout": offsets[0], "stderr": offsets[1]}
        self._decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in self._offsets}
        self._connection = AsyncExitStack()
        self._socket: websocket.AsyncWebSocket | None = None
        self._entered = self._started = False
        self._result: models.Result | None = None

    @property
    def result(self) -> models.Result:
        """How the command ended. It has no output, since the stream carried that."""
        if self._result is None:
            raise RuntimeError("a stream has its result only once it has been read to its end")
        return self._result

    async def __aenter__(self) -> AsyncStream:
        self._entered = True
        try:
            while not self._started and (self._start or self._live) and not self._result:
                await self._advance()
        except BaseException as error:
            await self._leave(kill=not isinstance(error, BulkheadError))
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._leave(kill=True)

    async def __aiter__(self) -> AsyncIterator[Output]:
        async with AsyncExitStack() as stack:
            if not self._entered:
                await stack.enter_async_context(self)
            while not self._result:
                if output := await self._advance():
                    yield output

    async def wait(self, timeout: Duration | None = None, *, check: bool = False, binary: bool = False) -> models.Result:
        """Return the result, with the output capped. What the stream has not yet yielded is no longer streamed."""
        await self._disconnect()  # The command would wait for this reader.
        self._result = await super().wait(timeout, binary=binary)
        return checked(self._result, check)

    async def resize(self, rows: int, cols: int) -> None:
        """Change the size of the command's terminal."""
        socket = self._socket or await self._connect()
        await socket.send(encode({"type": "resize", "resize": routes.WindowSize(rows=rows, cols=cols)}).decode())

    async def _leave(self, kill: bool) -> None:
        async def finish() -> None:
            await self._disconnect()
            if kill and self._owns_command and not self._result:
                await self._abandon()

        self._entered = False
        await uninterrupted(finish)

    def _request(self) -> Request[models.Control]:
        if self._start:
            return repeatable(routes.exec_stream(self._sandbox))
        if self._live:
            return routes.attach_command(self._sandbox, self.id, live=True)
        stdout, stderr = self._offsets.values()
        return repeatable(routes.attach_command(self._sandbox, self.id, stdout_offset=stdout, stderr_offset=stderr))

    async def _connect(self) -> websocket.AsyncWebSocket:
        self._socket = await self._connection.enter_async_context(websocket.connect(self._transport, self._request()))
        if self._start:
            await self._socket.send(encode({"type": "start", "start": self._start}).decode())
        return self._socket

    async def _disconnect(self) -> None:
        self._socket = None
        await self._connection.aclose()

    async def _advance(self) -> Output | None:
        """Take the next message, on a new connection if need be."""
        retries = self._transport.retries()
        while True:
            try:
                socket = self._socket or await self._connect()
                return self._take(await socket.receive())
            except BulkheadError as error:
                await self._disconnect()
                if (self._live and self._started) or (delay := retries.delay_after(error, self._request())) is None:
                    raise
            await sleep(delay)

    def _take(self, message: bytes | str | None) -> Output | None:
        if message is None:
            raise self._transport.endpoint.unreachable(EOFError("the stream was closed before its command ended"))
        if isinstance(message, bytes):
            return self._output("stdout" if message[0] == 1 else "stderr", message[1:])
        control = models.Control.from_json(json.loads(message))
        if control.error:
            raise error_from(control.error)
        if control.gap:
            return self._output(control.gap.stream, b"", control.gap.bytes)
        if control.started:
            self._start, self._started = None, True
        self._result = control.result
        return None

    def _output(self, stream: str, data: bytes, skipped: int = 0) -> Output:
        self._offsets[stream] += skipped + len(data)
        return Output(stream, data, self._decoders[stream].decode(data), skipped)
