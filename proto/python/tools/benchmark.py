"""The Python part of `make bench`. It prints JSON, with times in nanoseconds.

python benchmark.py SOCKET IMAGE SANDBOXES
"""

import asyncio
import json
import statistics
import sys
import time
from collections.abc import Awaitable, Callable

import httpx

import bulkhead

CALLS = 500
TRUE = ["/bin/true"]

Work = Callable[[], Awaitable[None]]


async def race(*works: Work) -> list[int]:
    """Take the works in turn, so that drift of the machine falls on all alike, and return each one's median."""
    times: list[list[int]] = [[] for _ in works]
    for _ in range(CALLS):
        for work, taken in zip(works, times, strict=True):
            began = time.perf_counter_ns()
            await work()
            taken.append(time.perf_counter_ns() - began)
    return [statistics.median_low(taken) for taken in times]


async def overhead(socket: str, image: str) -> list[int]:
    """Return the time of an exec through each client, and through the bare httpx client of its kind."""
    with bulkhead.Client(socket) as client, httpx.Client(transport=httpx.HTTPTransport(uds=socket)) as bare:
        box = client.create(image, network="none")
        url = f"http://bulkhead/v1/sandboxes/{box.id}/exec"
        async with (
            bulkhead.AsyncClient(socket) as async_client,
            httpx.AsyncClient(transport=httpx.AsyncHTTPTransport(uds=socket)) as async_bare,
        ):
            async_box = await async_client.get(box.id)

            async def ours() -> None:
                box.exec(TRUE, check=True)

            async def theirs() -> None:
                assert bare.post(url, json={"argv": TRUE}).json()["exit_code"] == 0

            async def async_ours() -> None:
                await async_box.exec(TRUE, check=True)

            async def async_theirs() -> None:
                assert (await async_bare.post(url, json={"argv": TRUE})).json()["exit_code"] == 0

            return await race(ours, theirs, async_ours, async_theirs)


async def crowd(socket: str, image: str, count: int) -> int:
    """Return the time that one client takes to create sandboxes, run a command in all at once, and remove them."""
    began = time.perf_counter_ns()
    async with bulkhead.AsyncClient(socket) as client:
        boxes = await asyncio.gather(*(client.create(image, network="none", storage="ephemeral") for _ in range(count)))
        await asyncio.gather(*(box.exec(["sleep", "5"], check=True) for box in boxes))
    return time.perf_counter_ns() - began


if __name__ == "__main__":
    socket, image, count = sys.argv[1:]
    figures = dict(zip(["Sync", "BareSync", "Async", "BareAsync"], asyncio.run(overhead(socket, image)), strict=True))
    print(json.dumps({**figures, "Crowd": asyncio.run(crowd(socket, image, int(count)))}))
