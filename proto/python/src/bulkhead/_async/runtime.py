"""What the client needs of asyncio. The module of this name in _sync has the same functions."""

import asyncio
from asyncio import Lock, sleep
from asyncio import to_thread as run_blocking
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from typing import TypeAlias

import anyio

__all__ = ["Chunks", "Lock", "iterate", "run_blocking", "sleep", "uninterrupted"]

Chunks: TypeAlias = Iterable[bytes] | AsyncIterable[bytes]


async def iterate(chunks: Chunks) -> AsyncIterator[bytes]:
    if isinstance(chunks, AsyncIterable):
        async for chunk in chunks:
            yield chunk
    else:
        for chunk in chunks:
            yield chunk


async def uninterrupted(work: Callable[[], Awaitable[object]]) -> None:
    """Run work to its end, however often the caller is cancelled meanwhile, and then pass the cancellation on."""
    task = asyncio.ensure_future(work())
    cancelled = None
    # A cancel scope of anyio, which Inspect uses, would cancel every one of these waits.
    with anyio.CancelScope(shield=True):
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancelled = error
    try:
        task.result()
    finally:
        if cancelled:
            raise cancelled
