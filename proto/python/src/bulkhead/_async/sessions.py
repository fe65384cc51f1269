"""Live shells."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from .. import _routes as routes
from .. import models
from .._options import ExecOptions
from .._request import repeatable
from ..errors import NotFound, SandboxNotRunning
from .commands import AsyncCommand, AsyncStream
from .runtime import uninterrupted

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .sandbox import AsyncSandbox


class AsyncSession:
    """A shell that keeps its directory, variables and functions from one command to the next.

    Leaving a `with` block closes it.
    """

    info: models.Session
    """The session as it was made, with what its startup files printed."""
    name: str

    def __init__(self, sandbox: AsyncSandbox, info: models.Session) -> None:
        self._sandbox, self.info, self.name = sandbox, info, info.name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    async def __aenter__(self) -> AsyncSession:
        return self

    async def __aexit__(self, *exception: object) -> None:
        with suppress(SandboxNotRunning):
            await uninterrupted(self.close)

    async def exec(self, script: str, *, check: bool = False, **options: Unpack[ExecOptions]) -> models.Result:
        """Run shell text. The result has both streams in stdout."""
        options["session"] = self.name
        return await self._sandbox.exec(script, check=check, **options)

    async def spawn(self, script: str, **options: Unpack[ExecOptions]) -> AsyncCommand:
        options["session"] = self.name
        return await self._sandbox.spawn(script, **options)

    def stream(self, script: str, **options: Unpack[ExecOptions]) -> AsyncStream:
        options["session"] = self.name
        return self._sandbox.stream(script, **options)

    async def interrupt(self) -> models.Session:
        """End the command that is running, and keep the shell."""
        return await self._sandbox._transport.call(routes.interrupt_session(self._sandbox.id, self.name))

    async def close(self) -> None:
        with suppress(NotFound):
            await self._sandbox._transport.call(repeatable(routes.close_session(self._sandbox.id, self.name)))
