"""Changes in a sandbox's directory."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import suppress

from .. import _routes as routes
from .. import models
from .._request import repeatable
from .._units import Duration, millis
from ..errors import SandboxNotFound, SandboxNotRunning, WatchNotFound
from .commands import LONGEST_WAIT
from .runtime import uninterrupted
from .transport import AsyncTransport


class AsyncWatch:
    """Collects the changes in a directory until they are read. Leaving its block closes it.

    async with await box.files.watch("out", recursive=True) as watch:
        async for event in watch:
            print(event.change, event.name)
    """

    id: str

    def __init__(self, transport: AsyncTransport, sandbox: str, id: str) -> None:
        self._transport, self._sandbox, self.id = transport, sandbox, id

    async def read(self, timeout: Duration = 0) -> list[models.FileEvent]:
        """Take the events so far, oldest first. If there are none, wait up to `timeout` for one."""
        return await self._transport.call(routes.read_watch(self._sandbox, self.id, wait_ms=millis(timeout)))

    async def close(self) -> None:
        with suppress(WatchNotFound, SandboxNotFound, SandboxNotRunning):
            await self._transport.call(repeatable(routes.close_watch(self._sandbox, self.id)))

    async def __aiter__(self) -> AsyncIterator[models.FileEvent]:
        while True:
            for event in await self.read(LONGEST_WAIT):
                yield event

    async def __aenter__(self) -> AsyncWatch:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await uninterrupted(self.close)
