"""One call of a route, and its form on the wire."""

import dataclasses
import json
import secrets
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urlencode

from .errors import InvalidRequest

T = TypeVar("T")


def new_id(prefix: str) -> str:
    # The module random would repeat ids across workers that were given the same seed.
    return f"{prefix}-{secrets.token_hex(8)}"


def segment(value: str) -> str:
    """Escape a name for a path, and refuse the few that escaping does not keep in their place."""
    if value in ("", ".", ".."):
        raise InvalidRequest(f"cannot use {value!r} as a name or an id")
    return quote(value, safe="")


def encode(value: object) -> bytes:
    """Return JSON in which each dataclass lacks its fields that are None."""

    def fields(body: object) -> dict[str, object]:
        if not dataclasses.is_dataclass(body):
            raise InvalidRequest(f"cannot send {body!r}: it is neither text nor a number")
        return {name.rstrip("_"): field for name, field in vars(body).items() if field is not None}

    try:
        return json.dumps(value, default=fields, ensure_ascii=False, separators=(",", ":")).encode()
    except UnicodeEncodeError as error:
        raise InvalidRequest(f"cannot send text that is not Unicode: {error}", "send bytes as stdin or in a file") from None


@dataclasses.dataclass
class Request(Generic[T]):
    """A call whose reply, or each line of whose reply, is a T."""

    method: str
    path: str
    reply: Any
    body: object = None
    media: str = "application/json"
    query: Mapping[str, object] = dataclasses.field(default_factory=dict)
    repeatable: bool = False
    """Whether it is harmless to send again when the first attempt may have taken effect."""
    id: str = dataclasses.field(default_factory=lambda: new_id("req"))
    """The X-Request-Id of all its attempts."""
    maybe_done: bool = False
    """Whether an attempt that got no answer may have taken effect."""

    def target(self) -> str:
        query = {name: _query_value(value) for name, value in self.query.items() if value}
        return f"{self.path}?{urlencode(query, doseq=True, errors='surrogateescape')}" if query else self.path


def repeatable(request: Request[T]) -> Request[T]:
    """Mark a request that has an id of its own, or whose effect is the same the second time."""
    request.repeatable = True
    return request


def _query_value(value: object) -> object:
    if isinstance(value, datetime):
        return value.astimezone().isoformat()
    return "true" if value is True else value
