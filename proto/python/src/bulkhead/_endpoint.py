"""Finds the supervisor as the CLI does."""

import os
import ssl
from contextlib import suppress
from dataclasses import dataclass, field

import httpx

from .errors import InvalidRequest, Unreachable

SYSTEM_SOCKET = "/run/bulkhead/bulkhead.sock"


@dataclass(frozen=True)
class Endpoint:
    """Where a supervisor listens, and what each call to it carries."""

    url: str
    socket: str | None
    headers: dict[str, str] = field(repr=False)
    tls: ssl.SSLContext

    def __str__(self) -> str:
        return f"unix://{self.socket}" if self.socket else self.url

    def unreachable(self, cause: Exception) -> Unreachable:
        hint = "check BULKHEAD_HOST, and that the supervisor listens there"
        if self.socket and "Permission denied" in str(cause):
            hint = "join the bulkhead group with `sudo usermod -aG bulkhead $USER` and log in again"
        elif self.socket:
            hint = "start it with `sudo systemctl start bulkhead` or run `bulkhead-supervisor`, or set BULKHEAD_HOST"
        return Unreachable(f"cannot reach the supervisor at {self}: {str(cause) or type(cause).__name__}", hint)


def find_endpoint(host: str | None, token: str | None, caller: str | None, tls: ssl.SSLContext | None) -> Endpoint:
    url, socket = _parse((host or "").strip() or os.environ.get("BULKHEAD_HOST", "").strip() or _local_socket())
    headers = {"X-Bulkhead-Caller": caller} if caller else {}
    if token := (os.environ.get("BULKHEAD_TOKEN", "") if token is None else token).strip():
        headers["Authorization"] = f"Bearer {token}"
    if not all(value.isascii() and value.isprintable() for value in headers.values()):
        raise InvalidRequest("cannot send the token or the caller's name", "use printable ASCII on one line")
    # httpx wants a context even without TLS, and loading the system's certificates takes time.
    tls = tls or (ssl.create_default_context() if url.startswith("https") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    return Endpoint(url, socket, headers, tls)


def _parse(address: str) -> tuple[str, str | None]:
    if address.startswith(("unix://", "/")) and (path := address.removeprefix("unix://")):
        return "http://bulkhead", path
    with suppress(httpx.InvalidURL):
        url = httpx.URL(address if "://" in address else f"tcp://{address}")
        if url.host and not url.path.strip("/") and (url.scheme in ("http", "https") or (url.scheme == "tcp" and url.port)):
            return f"{'https' if url.scheme == 'https' else 'http'}://{url.netloc.decode()}", None
    raise InvalidRequest(
        f"cannot use {address!r} as an address", "write it as unix:///PATH, tcp://HOST:PORT or https://HOST:PORT"
    )


def _local_socket() -> str:
    """Return this user's own supervisor's socket if there is one, and else the system's."""
    user = os.getuid() if hasattr(os, "getuid") else 0
    if runtime := os.environ.get("XDG_RUNTIME_DIR"):
        own = f"{runtime}/bulkhead/bulkhead.sock"
    else:
        own = f"{os.environ.get('TMPDIR') or '/tmp'}/bulkhead-{user}/bulkhead.sock"
    # Another user could have put a socket in a shared directory.
    with suppress(OSError):
        if user != 0 and os.lstat(own).st_uid == user:
            return own
    return SYSTEM_SOCKET
