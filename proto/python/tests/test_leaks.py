"""No sandbox or command outlives the code that wanted it."""

import asyncio
import subprocess
import sys
import time

import anyio
import pytest
from conftest import eventually

import bulkhead


def test_an_exception_removes_the_sandbox(client, images):
    with pytest.raises(ZeroDivisionError), client.create(images.busybox, network="none") as box:
        raise ZeroDivisionError
    assert box.status().state == "deleted"
    box.remove()


def test_a_client_removes_only_what_it_owns(supervisor, client, images):
    labels = {"test": "owners"}
    with bulkhead.Client(supervisor.address) as other:
        kept = other.create(images.busybox, network="none", labels=labels, owned=False)
        with other.create(images.busybox, network="none", labels=labels) as disowned:
            disowned.disown()
        disowned.fork(1)
    assert {status.name: bool(status.expires_at) for status in client.sandboxes(labels)} == {
        kept.name: False,
        disowned.name: True,
    }
    assert sorted(client.remove(labels)) == sorted([kept.name, disowned.name])
    assert client.sandboxes(labels) == []


def test_a_copy_expires_by_who_made_it_and_not_by_its_source(client, images):
    def expiry(box):
        spec = box.status().spec
        return spec.orphan_timeout_ms, spec.on_expiry

    with client.create(images.busybox, network="none", owned=False) as kept:
        [fork] = kept.fork()
    snapshot = fork.snapshot().name
    client.create_pool("kept", images.busybox, size=1, network="none")
    assert not client.get_pool("kept").spec.orphan_timeout_ms
    assert expiry(fork) == expiry(client.take("kept")) == (300_000, "delete")
    with client.create(snapshot=snapshot, owned=False) as copy:
        assert copy.status().expires_at is None
    client.remove_pool("kept")
    client.remove_snapshot(snapshot)


def test_a_failed_create_leaves_nothing(client):
    with pytest.raises(bulkhead.ImageNotFound) as raised:
        client.create("absent:1", name="never", pull="never")
    assert raised.value.hint
    assert "never" not in [status.name for status in client.sandboxes()]


async def cancel_repeatedly(task):
    while task.cancel():
        await asyncio.sleep(0.001)
    assert task.cancelled()


@pytest.mark.anyio
async def test_a_cancelled_task_removes_its_sandbox(async_client, images):
    box = await async_client.create(images.busybox, network="none")

    async def work():
        async with box:
            await box.exec("touch begun; sleep 600")

    task = asyncio.create_task(work())
    while not await box.files.exists("begun"):
        await asyncio.sleep(0.02)
    await cancel_repeatedly(task)
    assert (await box.status()).state == "deleted"


@pytest.mark.anyio
@pytest.mark.parametrize("delay", [0, 0.002, 0.1])
async def test_a_cancelled_create_leaves_nothing(async_client, images, delay):
    never_ready = {"health_command": "false", "wait_healthy": True}
    task = asyncio.create_task(async_client.create(images.busybox, network="none", labels={"test": "cancel"}, **never_ready))
    await asyncio.sleep(delay)
    await cancel_repeatedly(task)
    assert await async_client.sandboxes({"test": "cancel"}) == []


@pytest.mark.anyio
async def test_a_cancel_scope_kills_the_command(async_client, box):
    shared = await async_client.get(box.id)
    async with anyio.create_task_group() as group:
        group.start_soon(lambda: shared.exec("touch /tmp/begun; setsid sleep 601 & sleep 601", id="scoped"))
        while not await shared.files.exists("/tmp/begun"):
            await asyncio.sleep(0.02)
        group.cancel_scope.cancel()
    assert (await shared.command("scoped").wait(0)).outcome == "canceled"
    assert "scoped" not in [process.command_id for process in await shared.processes()]


HARNESS = """
import asyncio, sys, time, bulkhead

async def main():
    client = bulkhead.AsyncClient()
    options = {"network": "none", "orphan_timeout": 3, "labels": {"test": "orphans"}}
    running, paused = await asyncio.gather(*(client.create(sys.argv[1], **options) for _ in range(2)))
    await running.spawn("sleep 600")
    await paused.pause()
    print("thinking", flush=True)
    time.sleep(600)

asyncio.run(main())
"""


def test_sandboxes_last_as_long_as_their_harness(supervisor, client, images):
    def statuses():
        return client.sandboxes({"test": "orphans"})

    with subprocess.Popen([sys.executable, "-c", HARNESS, images.busybox], env=supervisor.env, stdout=subprocess.PIPE) as harness:
        try:
            assert harness.stdout.readline() == b"thinking\n"
            supervisor.restart()
            first_deadline = max(status.expires_at for status in statuses())
            eventually(lambda: time.time() > first_deadline.timestamp() + 0.5)
            assert sorted(status.state for status in statuses()) == ["paused", "running"]
        finally:
            harness.kill()
    eventually(lambda: not statuses())
