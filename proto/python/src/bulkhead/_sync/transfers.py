# Generated from _async/transfers.py by `make generate`. DO NOT EDIT.
"""Moves bytes between local files and requests, a piece at a time."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, TypeAlias, TypeVar, cast

from .._options import StrPath, to_bytes
from .._request import Request, new_id
from ..errors import BulkheadError
from .runtime import Chunks, iterate, run_blocking, sleep
from .transport import Transport

T = TypeVar("T")

Data: TypeAlias = bytes | str | IO[bytes] | Chunks
"""Bytes, text, a file that is open for reading bytes, or pieces of bytes."""

_PIECE = 1 << 20


def send(transport: Transport, request: Request[T], data: Data) -> T:
    """Make a call with data as its body. It is repeated only if the data can be read again."""
    if isinstance(data, bytes | bytearray | memoryview | str):
        whole = to_bytes(data)
        return transport.call(request, lambda: whole)

    file = cast(IO[bytes], data) if hasattr(data, "read") else None
    start = file.tell() if file and file.seekable() else None
    begun = False

    def pieces() -> Iterator[bytes]:
        nonlocal begun
        if file and start is not None:
            file.seek(start)
        elif begun:
            raise transport.endpoint.unreachable(EOFError("the upload broke off, and its source cannot be read again"))
        begun = True
        if file:
            while piece := run_blocking(file.read, _PIECE):
                yield to_bytes(piece)
        else:
            for piece in iterate(data):
                yield piece

    request.repeatable &= start is not None
    return transport.call(request, pieces)


def send_file(transport: Transport, request: Request[T], path: StrPath) -> T:
    with run_blocking(Path(path).open, "rb") as file:
        return send(transport, request, cast(IO[bytes], file))


def receive(transport: Transport, request: Request[Any], file: IO[bytes]) -> list[str]:
    """Write a reply to an empty file, and return the warnings that came with it."""
    retries = transport.retries()
    while True:
        try:
            with transport.attempt(request) as response:
                with transport.explaining():
                    for chunk in response.iter_bytes(_PIECE):
                        run_blocking(file.write, chunk)
                return response.headers.get_list("X-Bulkhead-Warning")
        except BulkheadError as error:
            if (delay := retries.delay_after(error, request)) is None:
                raise
        if file.seekable():
            file.seek(0)
            file.truncate()
        sleep(delay)


def receive_file(transport: Transport, request: Request[Any], path: StrPath) -> list[str]:
    """Write a reply to a path, which stays as it was unless all of the reply arrives."""
    if os.path.exists(path) and not os.path.isfile(path):  # A device or a pipe must not be replaced.
        request.repeatable = False
        with open(path, "wb") as stream:
            return receive(transport, request, stream)
    target = Path(path).resolve()
    partial = target.with_name(new_id(".bulkhead"))
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("xb") as file:
            warnings = receive(transport, request, file)
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)
    return warnings
