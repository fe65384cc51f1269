"""What the supervisor has recorded of a sandbox."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING

from .. import _routes as routes
from .. import models
from .._options import LogOptions, StrPath, log_query
from .._units import Strings, Time, moment, strings
from . import transfers
from .transport import AsyncTransport

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncRecords:
    """The methods of a sandbox that read its record. They work in any state, and after it has been removed."""

    id: str
    """It is never reused, though a name may be."""
    _transport: AsyncTransport

    async def diagnose(self, at: Time | None = None) -> models.Diagnosis:
        """Say what happened and why, or what explains a failure at one time."""
        return await self._transport.call(routes.diagnose(self.id, at=moment(at)))

    async def save_diagnosis(self, path: StrPath, at: Time | None = None) -> None:
        """Write the diagnosis as an HTML page."""
        await transfers.receive_file(self._transport, routes.diagnosis_page(self.id, at=moment(at)), path)

    async def history(
        self,
        *,
        since: Time | None = None,
        until: Time | None = None,
        kinds: Strings | None = None,
        request_id: str | None = None,
        after: int | None = None,
        last: int | None = None,
        with_secrets: bool = False,
    ) -> list[models.Call]:
        """List the calls that were made on the sandbox. `after` is the `seq` of one."""
        request = routes.list_history(
            self.id,
            since=moment(since),
            until=moment(until),
            kind=strings(kinds),
            request_id=request_id,
            after=after,
            last=last,
            with_secrets=with_secrets,
        )
        return await self._transport.call(request)

    async def export_history(self, path: StrPath, *, with_secrets: bool = False) -> None:
        """Write the history to a file that the client's `replay` takes."""
        await transfers.receive_file(self._transport, routes.export_history(self.id, with_secrets=with_secrets), path)

    async def events(
        self, *, since: Time | None = None, until: Time | None = None, kinds: Strings | None = None, last: int | None = None
    ) -> list[models.Event]:
        request = routes.list_events(self.id, since=moment(since), until=moment(until), kind=strings(kinds), last=last)
        return await self._transport.call(request)

    def follow_events(self, *, after: int | None = None, kinds: Strings | None = None) -> AsyncGenerator[models.Event, None]:
        """Yield the events whose `seq` is past `after`, and then each new one."""
        return self._transport.lines(routes.list_events(self.id, after=after, kind=strings(kinds), follow=True), models.Event)

    async def samples(self, *, since: Time | None = None, until: Time | None = None) -> list[models.Sample]:
        """List the sandbox's use of its resources over time."""
        return await self._transport.call(routes.list_samples(self.id, since=moment(since), until=moment(until)))

    async def network_log(self) -> list[models.NetworkEntry]:
        """List the destinations that the sandbox has tried, and what became of them."""
        return await self._transport.call(routes.network_log(self.id))

    async def logs(self) -> list[models.LogInfo]:
        return await self._transport.call(routes.list_logs(self.id))

    def read_log(self, name: models.LogName) -> AsyncGenerator[models.LogRecord, None]:
        return self._transport.lines(routes.download_log(self.id, name), models.LogRecord)

    def search_logs(self, *keywords: str, **options: Unpack[LogOptions]) -> AsyncGenerator[models.LogMatch, None]:
        """Yield the log records that have all of the keywords."""
        request = routes.search_logs(self.id, **log_query(keywords, options))
        return self._transport.lines(request, models.LogMatch)
