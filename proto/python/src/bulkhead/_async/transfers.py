"""Moves bytes between local files and requests, a piece at a time."""

import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO, Any, TypeAlias, TypeVar, cast

from .._options import StrPath, to_bytes
from .._request import Request, new_id
from ..errors import BulkheadError
from .runtime import Chunks, iterate, run_blocking, sleep
from .transport import AsyncTransport

T = TypeVar("T")

Data: TypeAlias = bytes | str | IO[bytes] | Chunks
"""Bytes, text, a file that is open for reading bytes, or pieces of bytes."""

_PIECE = 1 << 20


async def send(transport: AsyncTransport, request: Request[T], data: Data) -> T:
    """Make a call with data as its body. It is repeated only if the data can be read again."""
    if isinstance(data, bytes | bytearray | memoryview | str):
        whole = to_bytes(data)
        return await transport.call(request, lambda: whole)

    file = cast(IO[bytes], data) if hasattr(data, "read") else None
    start = file.tell() if file and file.seekable() else None
    begun = False

    async def pieces() -> AsyncIterator[bytes]:
        nonlocal begun
        if file and start is not None:
            file.seek(start)
        elif begun:
            raise transport.endpoint.unreachable(EOFError("the upload broke off, and its source cannot be read again"))
        begun = True
        if file:
            while piece := await run_blocking(file.read, _PIECE):
                yield to_bytes(piece)
        else:
            async for piece in iterate(data):
                yield piece

    request.repeatable &= start is not None
    return await transport.call(request, pieces)


async def send_file(transport: AsyncTransport, request: Request[T], path: StrPath) -> T:
    with await run_blocking(Path(path).open, "rb") as file:
        return await send(transport, request, cast(IO[bytes], file))


async def receive(transport: AsyncTransport, request: Request[Any], file: IO[bytes]) -> list[str]:
    """Write a reply to an empty file, and return the warnings that came with it."""
    retries = transport.retries()
    while True:
        try:
            async with transport.attempt(request) as response:
                with transport.explaining():
                    async for chunk in response.aiter_bytes(_PIECE):
                        await run_blocking(file.write, chunk)
                return response.headers.get_list("X-Bulkhead-Warning")
        except BulkheadError as error:
            if (delay := retries.delay_after(error, request)) is None:
                raise
        if file.seekable():
            file.seek(0)
            file.truncate()
        await sleep(delay)


async def receive_file(transport: AsyncTransport, request: Request[Any], path: StrPath) -> list[str]:
    """Write a reply to a path, which stays as it was unless all of the reply arrives."""
    if os.path.exists(path) and not os.path.isfile(path):  # A device or a pipe must not be replaced.
        request.repeatable = False
        with open(path, "wb") as stream:
            return await receive(transport, request, stream)
    target = Path(path).resolve()
    partial = target.with_name(new_id(".bulkhead"))
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("xb") as file:
            warnings = await receive(transport, request, file)
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)
    return warnings
