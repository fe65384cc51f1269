"""Decides whether a failed attempt is followed by another."""

import random
import time
from typing import Any

import httpx

from ._request import Request
from .errors import AgentUnreachable, BulkheadError, Busy, EngineUnreachable, Unreachable

_FIRST_DELAY, _LONGEST_DELAY = 0.02, 1.0
# A connection that lasted this long was working, so its end begins a new outage.
_WORKING = 5.0
# This generator is private, so that retries do not disturb the sequence of a harness that seeds the global one.
_jitter = random.SystemRandom()


class Retries:
    """The attempts of one call."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._attempt_began = time.monotonic()
        self._deadline: float | None = None
        self._delay = _FIRST_DELAY

    def delay_after(self, error: BulkheadError, request: Request[Any]) -> float | None:
        """Return how long to wait before the next attempt, or None if there is to be none."""
        unsent = isinstance(error.__cause__, httpx.ConnectError | httpx.ConnectTimeout)
        passing = isinstance(error, Unreachable | AgentUnreachable | EngineUnreachable)
        if not (unsent or isinstance(error, Busy) or (passing and request.repeatable)):
            return None
        request.maybe_done |= passing and not unsent
        now = time.monotonic()
        was_working = isinstance(error, Unreachable) and not unsent and now - self._attempt_began > _WORKING
        if self._deadline is None or was_working:
            self._deadline, self._delay = now + self._patience, _FIRST_DELAY
        if now >= self._deadline:
            return None
        delay = self._delay * _jitter.uniform(0.5, 1)
        self._delay = min(2 * self._delay, _LONGEST_DELAY)
        self._attempt_began = now + delay
        return delay
