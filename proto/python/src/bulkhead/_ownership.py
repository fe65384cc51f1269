"""Tracks the sandboxes that a client has made, and keeps them from expiring while its process lives."""

import logging
import os
import threading
from contextlib import closing

from . import _routes as routes
from ._endpoint import Endpoint
from ._request import repeatable
from ._sync.transport import Transport
from .errors import BulkheadError

_LONGEST_INTERVAL = 30.0

log = logging.getLogger("bulkhead")


class Ownership:
    """The ids of sandboxes that end with their client.

    The keepalives come from a thread, so that they go on while a model's call blocks the event loop.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._begin()

    def _begin(self) -> None:
        self._pid = os.getpid()
        self._changed = threading.Condition()
        self._ids: set[str] = set()
        self._interval = _LONGEST_INTERVAL
        self._thread: threading.Thread | None = None

    def add(self, sandbox_id: str, orphan_timeout_ms: int | None) -> None:
        self._forget_parents()
        with self._changed:
            self._ids.add(sandbox_id)
            if orphan_timeout_ms and (interval := orphan_timeout_ms / 1000 / 4) < self._interval:
                self._interval = interval
                self._changed.notify()
            if self._thread is None:
                self._thread = threading.Thread(target=self._keep_alive, name="bulkhead-keepalive", daemon=True)
                self._thread.start()

    def discard(self, sandbox_id: str) -> None:
        self._forget_parents()
        with self._changed:
            self._ids.discard(sandbox_id)
            if not self._ids:
                self._changed.notify()

    def ids(self) -> list[str]:
        self._forget_parents()
        with self._changed:
            return list(self._ids)

    def _forget_parents(self) -> None:
        """Start afresh in a forked worker, which must not remove what its parent process owns."""
        if self._pid != os.getpid():
            self._begin()

    def _keep_alive(self) -> None:
        with closing(Transport(self._endpoint, retry_for=5)) as transport:
            while ids := self._await_turn():
                try:
                    transport.call(repeatable(routes.keep_alive(routes.KeepAliveRequest(sandboxes=ids))))
                except BulkheadError as error:
                    log.warning("cannot keep %d sandboxes from expiring: %s", len(ids), error)

    def _await_turn(self) -> list[str]:
        """Return the ids when a keepalive is due. With none, the thread counts as ended."""
        with self._changed:
            if self._ids:
                self._changed.wait(self._interval)
            if not self._ids:
                self._thread = None
            return list(self._ids)
