# Generated from _async/sessions.py by `make generate`. DO NOT EDIT.
"""Live shells."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from .. import _routes as routes
from .. import models
from .._options import ExecOptions
from .._request import repeatable
from ..errors import NotFound, SandboxNotRunning
from .commands import Command, Stream
from .runtime import uninterrupted

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .sandbox import Sandbox


class Session:
    """A shell that keeps its directory, variables and functions from one command to the next.

    Leaving a `with` block closes it.
    """

    info: models.Session
    """The session as it was made, with what its startup files printed."""
    name: str

    def __init__(self, sandbox: Sandbox, info: models.Session) -> None:
        self._sandbox, self.info, self.name = sandbox, info, info.name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(SandboxNotRunning):
            uninterrupted(self.close)

    def exec(self, script: str, *, check: bool = False, **options: Unpack[ExecOptions]) -> models.Result:
        """Run shell text. The result has both streams in stdout."""
        options["session"] = self.name
        return self._sandbox.exec(script, check=check, **options)

    def spawn(self, script: str, **options: Unpack[ExecOptions]) -> Command:
        options["session"] = self.name
        return self._sandbox.spawn(script, **options)

    def stream(self, script: str, **options: Unpack[ExecOptions]) -> Stream:
        options["session"] = self.name
        return self._sandbox.stream(script, **options)

    def interrupt(self) -> models.Session:
        """End the command that is running, and keep the shell."""
        return self._sandbox._transport.call(routes.interrupt_session(self._sandbox.id, self.name))

    def close(self) -> None:
        with suppress(NotFound):
            self._sandbox._transport.call(repeatable(routes.close_session(self._sandbox.id, self.name)))
