# Generated from _async/client.py by `make generate`. DO NOT EDIT.
"""The connection to a supervisor."""

from __future__ import annotations

import logging
import ssl
from collections.abc import Generator, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from .. import _options, models
from .. import _routes as routes
from .._endpoint import find_endpoint
from .._error import error_from
from .._options import ORPHAN_TIMEOUT, CreateOptions, LogOptions, ReplayOptions, StrPath
from .._ownership import Ownership
from .._request import Request, new_id, repeatable
from .._units import Duration, Labels, Time, millis, moment, seconds, selectors, string_values
from ..errors import BulkheadError, InvalidRequest, PoolExists, PoolNotFound, SandboxNotFound, SnapshotNotFound
from . import transfers
from .commands import LONGEST_WAIT
from .runtime import uninterrupted
from .sandbox import Sandbox
from .transport import Transport

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")

log = logging.getLogger("bulkhead")


class Client:
    """A client of one supervisor, for any number of calls at once.

    It owns the sandboxes that it makes: closing it removes those that are left, and if its process
    dies they expire.

    Args:
        host: unix:///PATH, tcp://HOST:PORT or https://HOST:PORT. The default is BULKHEAD_HOST, or
            else the local supervisor.
        token: The default is BULKHEAD_TOKEN.
        caller: The name of this client in history and events.
        retry_for: How long a call waits for a supervisor that is restarting or busy.
        tls: For an https host whose certificate the system does not trust.
    """

    def __init__(
        self,
        host: str | None = None,
        *,
        token: str | None = None,
        caller: str | None = None,
        retry_for: Duration = 60,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        endpoint = find_endpoint(host, token, caller, tls)
        self._transport = Transport(endpoint, seconds(retry_for))
        self._owned = Ownership(endpoint)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.address}>"

    def __enter__(self) -> Client:
        return self

    def __exit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        uninterrupted(lambda: self._close(quietly=exception is not None))

    @property
    def address(self) -> str:
        return str(self._transport.endpoint)

    def close(self) -> None:
        """Remove the sandboxes that the client still owns, and drop its connections."""
        uninterrupted(lambda: self._close(quietly=False))

    # Sandboxes

    def create(
        self, image: str | None = None, *, name: str | None = None, **options: Unpack[CreateOptions]
    ) -> Sandbox:
        """Make a sandbox, and return once it takes commands. It is made once, even if the supervisor restarts."""
        spec = _options.spec(name or new_id("py"), image, options)
        operation = self._acquire(routes.create_sandbox(spec, no_wait=True), lambda operation: [operation.sandbox_id])
        if options.get("owned", True):
            self._owned.add(operation.sandbox_id, spec.orphan_timeout_ms)
        try:
            self._finish(operation)
        except BaseException:
            uninterrupted(lambda: self._remove_all([operation.sandbox_id], quietly=True))
            raise
        return Sandbox(self, operation.sandbox_id, operation.sandbox, spec.orphan_timeout_ms)

    def get(self, sandbox: str) -> Sandbox:
        """Find a sandbox by its name or id. The client does not own it."""
        status = self._transport.call(routes.get_sandbox(sandbox))
        return Sandbox(self, status.id, status.name, status.spec.orphan_timeout_ms)

    def sandboxes(self, labels: Labels | None = None, *, all: bool = False) -> list[models.Sandbox]:
        """List the sandboxes that have each of the labels, and with `all` the removed ones too."""
        return self._transport.call(routes.list_sandboxes(label=selectors(labels), all=all))

    def remove(self, labels: Labels) -> list[str]:
        """Remove the sandboxes that have each of the labels, and return their names."""
        if not (wanted := selectors(labels)):
            raise InvalidRequest("cannot remove sandboxes by no label at all", "name at least one")
        found = self.sandboxes(wanted)
        self._remove_all([status.id for status in found])
        return [status.name for status in found]

    # Snapshots and pools

    def snapshots(self) -> list[models.Snapshot]:
        return self._transport.call(routes.list_snapshots())

    def get_snapshot(self, snapshot: str) -> models.Snapshot:
        return self._transport.call(routes.get_snapshot(snapshot))

    def remove_snapshot(self, snapshot: str) -> None:
        """Remove a snapshot, unless that has been done. The sandboxes that were made from it go on."""
        with suppress(SnapshotNotFound):
            self._transport.call(repeatable(routes.delete_snapshot(snapshot)))

    def create_pool(
        self, name: str, image: str | None = None, *, size: int, **options: Unpack[CreateOptions]
    ) -> models.Pool:
        """Keep `size` started sandboxes waiting for `take`, until `remove_pool`. The pool fills in the background."""
        options["owned"] = False  # A sandbox belongs to whoever takes it, which may be another kind of client.
        request = repeatable(
            routes.create_pool(routes.PoolRequest(name=name, size=size, spec=_options.spec(None, image, options)))
        )
        try:
            pool = self._transport.call(request)
        except PoolExists:
            if not request.maybe_done:
                raise
            pool = self.get_pool(name)
        self._warn(name, pool.warnings)
        return pool

    def take(self, pool: str, *, labels: Mapping[str, object] | None = None) -> Sandbox:
        """Take a running sandbox out of a pool."""
        body = routes.TakeRequest(id=new_id("take"), labels=string_values(labels), orphan_timeout_ms=millis(ORPHAN_TIMEOUT))
        request = routes.take_from_pool(pool, body)
        return self._own(self._acquire(request, lambda status: [status.id]))

    def pools(self) -> list[models.Pool]:
        return self._transport.call(routes.list_pools())

    def get_pool(self, pool: str) -> models.Pool:
        return self._transport.call(routes.get_pool(pool))

    def remove_pool(self, pool: str) -> None:
        """Remove a pool and its waiting sandboxes, unless that has been done."""
        with suppress(PoolNotFound):
            self._transport.call(repeatable(routes.delete_pool(pool)))

    # Records

    def report(
        self, labels: Labels | None = None, *, since: Time | None = None, until: Time | None = None
    ) -> models.Report:
        """Say which failures were the workload's and which the infrastructure's, in removed sandboxes too."""
        return self._transport.call(routes.report(label=selectors(labels), since=moment(since), until=moment(until)))

    def save_report(
        self, path: StrPath, labels: Labels | None = None, *, since: Time | None = None, until: Time | None = None
    ) -> None:
        """Write the report in the form that the path ends in: .html, .csv or .json."""
        forms: dict[str, Callable[..., Request[Any]]] = {
            ".html": routes.report_page,
            ".csv": routes.report_csv,
            ".json": routes.report,
        }
        if not (route := forms.get(Path(path).suffix.lower())):
            raise InvalidRequest(f"cannot tell what form of report {path} is to hold", "end its name in .html, .csv or .json")
        transfers.receive_file(
            self._transport, route(label=selectors(labels), since=moment(since), until=moment(until)), path
        )

    def search_logs(self, *keywords: str, **options: Unpack[LogOptions]) -> Generator[models.LogMatch, None, None]:
        """Yield every sandbox's log records that have all of the keywords."""
        return self._transport.lines(routes.search_all_logs(**_options.log_query(keywords, options)), models.LogMatch)

    def replay(self, export: StrPath, **options: Unpack[ReplayOptions]) -> models.Replay:
        """Run the history in a file from `export_history` in a fresh sandbox."""
        return transfers.send_file(self._transport, routes.replay_export(**options), export)

    # The supervisor

    def health(self) -> models.SupervisorHealth:
        return self._transport.call(routes.supervisor_health())

    def doctor(self) -> list[models.Check]:
        """Have the supervisor check its host."""
        return self._transport.call(routes.doctor())

    def top(self) -> list[models.Sample]:
        """Return the latest sample of each running sandbox."""
        return self._transport.call(routes.top())

    def metrics(self) -> str:
        """Return the supervisor's metrics, in Prometheus's text format."""
        return (self._transport.read(routes.metrics())).decode()

    def operation(self, id: str, *, wait: Duration = 0) -> models.Operation:
        """Return an operation when it has ended, or as it stands after `wait`."""
        return self._transport.call(routes.get_operation(id, wait_ms=millis(wait)))

    def _operate(self, request: Request[models.Operation]) -> models.Operation:
        """Queue an operation and then wait for it by its id, which outlasts a restart of the supervisor."""
        return self._finish(self._transport.call(request))

    def _finish(self, operation: models.Operation) -> models.Operation:
        while operation.state in ("queued", "running"):
            operation = self.operation(operation.id, wait=LONGEST_WAIT)
        if operation.error:
            raise error_from(operation.error)
        self._warn(operation.sandbox, operation.warnings)
        return operation

    @staticmethod
    def _warn(subject: str, warnings: list[str]) -> None:
        for warning in warnings:
            log.warning("%s: %s", subject, warning)

    def _acquire(self, request: Request[T], ids_in: Callable[[T], list[str]]) -> T:
        """Send a request that yields sandboxes. If the caller is interrupted, remove them."""

        def undo() -> None:
            # The first attempt may still take effect. Only its repetition tells what it made.
            with suppress(BulkheadError):
                self._remove_all(ids_in(self._transport.call(request)), quietly=True)

        try:
            return self._transport.call(repeatable(request))
        except BulkheadError:
            raise
        except BaseException:
            uninterrupted(undo)
            raise

    def _own(self, status: models.Sandbox) -> Sandbox:
        self._owned.add(status.id, status.spec.orphan_timeout_ms)
        return Sandbox(self, status.id, status.name, status.spec.orphan_timeout_ms)

    def _remove_all(self, ids: list[str], quietly: bool = False) -> None:
        """Queue every delete before waiting for any. `quietly` logs a failure, so that it hides no other exception."""
        for id in ids:
            self._owned.discard(id)  # If the delete fails, the sandbox is left to expire.
        try:
            operations = []
            for id in ids:
                with suppress(SandboxNotFound):
                    operations.append(self._transport.call(repeatable(routes.delete_sandbox(id, no_wait=True))))
            for operation in operations:
                self._finish(operation)
        except BulkheadError as error:
            if not quietly:
                raise
            log.warning("cannot remove %s: %s", ", ".join(ids), error)

    def _close(self, quietly: bool) -> None:
        try:
            self._remove_all(self._owned.ids(), quietly)
        finally:
            self._transport.close()
