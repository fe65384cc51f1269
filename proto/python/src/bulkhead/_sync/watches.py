# Generated from _async/watches.py by `make generate`. DO NOT EDIT.
"""Changes in a sandbox's directory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from .. import _routes as routes
from .. import models
from .._request import repeatable
from .._units import Duration, millis
from ..errors import SandboxNotFound, SandboxNotRunning, WatchNotFound
from .commands import LONGEST_WAIT
from .runtime import uninterrupted
from .transport import Transport


class Watch:
    """Collects the changes in a directory until they are read. Leaving its block closes it.

    with box.files.watch("out", recursive=True) as watch:
        for event in watch:
            print(event.change, event.name)
    """

    id: str

    def __init__(self, transport: Transport, sandbox: str, id: str) -> None:
        self._transport, self._sandbox, self.id = transport, sandbox, id

    def read(self, timeout: Duration = 0) -> list[models.FileEvent]:
        """Take the events so far, oldest first. If there are none, wait up to `timeout` for one."""
        return self._transport.call(routes.read_watch(self._sandbox, self.id, wait_ms=millis(timeout)))

    def close(self) -> None:
        with suppress(WatchNotFound, SandboxNotFound, SandboxNotRunning):
            self._transport.call(repeatable(routes.close_watch(self._sandbox, self.id)))

    def __iter__(self) -> Iterator[models.FileEvent]:
        while True:
            for event in self.read(LONGEST_WAIT):
                yield event

    def __enter__(self) -> Watch:
        return self

    def __exit__(self, *exception: object) -> None:
        uninterrupted(self.close)
