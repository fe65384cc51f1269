"""Each call takes effect once, whatever happens to the supervisor or the connection."""

import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from conftest import eventually

import bulkhead


class LossyProxy:
    """Passes requests on, and loses the reply to the first one whose first line has the armed text."""

    def __init__(self, supervisor, path):
        self.upstream, self.address = supervisor.address.removeprefix("unix://"), f"unix://{path}"
        self.armed, self.lost = None, threading.Event()
        self.listener = socket.create_server(str(path), family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def lose_reply_to(self, text):
        self.armed = text.encode()
        self.lost.clear()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=[self.listener.accept()[0]], daemon=True).start()

    def _relay(self, caller):
        doomed = threading.Event()

        def requests():
            with suppress(OSError):
                while data := caller.recv(1 << 16):
                    if self.armed and self.armed in data.partition(b"\r\n")[0]:
                        self.armed = None
                        doomed.set()
                    server.sendall(data)
                server.shutdown(socket.SHUT_RDWR)

        with caller, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            server.connect(self.upstream)
            threading.Thread(target=requests, daemon=True).start()
            while (data := server.recv(1 << 16)) and not doomed.is_set():
                caller.sendall(data)
            if doomed.is_set():
                self.lost.set()
            caller.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def proxy(supervisor):
    proxy = LossyProxy(supervisor, supervisor.dir / "proxy.sock")
    yield proxy
    proxy.listener.shutdown(socket.SHUT_RDWR)
    proxy.listener.close()
    (supervisor.dir / "proxy.sock").unlink()


def test_a_lost_reply_repeats_nothing(proxy, images):
    def unanswered(request, call):
        proxy.lose_reply_to(request)
        reply = call()
        assert proxy.lost.is_set()
        return reply

    labels = {"test": "lost-reply"}
    with bulkhead.Client(proxy.address) as client:
        box = unanswered("POST /v1/sandboxes?", lambda: client.create(images.busybox, network="none", labels=labels))
        assert unanswered("/exec", lambda: box.exec("echo ran >> log; cat log")).stdout == "ran\n"
        assert unanswered("/sessions", box.session).exec("cat log").stdout == "ran\n"
        assert unanswered("/files", lambda: box.files.read("log")) == b"ran\n"
        forks = unanswered("/fork", lambda: box.fork(2))
        snapshot = unanswered("/snapshots", box.snapshot)
        unanswered("/pools", lambda: client.create_pool("lost", size=1, snapshot=snapshot.name))
        taken = unanswered("/take", lambda: client.take("lost"))
        client.remove_pool("lost")
        client.remove_snapshot(snapshot.name)
        assert {status.id for status in client.sandboxes(labels)} == {made.id for made in [box, *forks, taken]}


def test_a_call_that_is_unsafe_to_repeat_is_not(proxy, box):
    with bulkhead.Client(proxy.address) as client:
        cat = client.get(box.id).spawn("cat", open_stdin=True)
        proxy.lose_reply_to("/stdin")
        with pytest.raises(bulkhead.Unreachable):
            cat.send("once")
        cat.send(close=True)
        assert cat.wait().stdout == "once"


def test_calls_ride_out_a_restart_of_the_supervisor(supervisor, client, images):
    box = client.create(images.busybox, network="none")
    script = "echo ran >> {0}; echo before; until [ -e go ]; do sleep 0.05; done; cat {0}"
    with ThreadPoolExecutor() as pool, box.stream(script.format("streamed")) as run:
        buffered = pool.submit(box.exec, script.format("buffered"))
        outputs = iter(run)
        first = next(outputs).text
        eventually(lambda: box.files.exists("buffered"))
        supervisor.kill()
        created = pool.submit(client.create, images.busybox, network="none")
        supervisor.start()
        box.files.write("go", "")
        assert buffered.result().stdout == first + "".join(output.text for output in outputs) == "before\nran\n"
        assert created.result().exec("true").ok


@pytest.mark.anyio
async def test_one_client_has_500_calls_under_way(async_client, images):
    """No command ends until all have begun, so a bounded pool of connections would never finish."""
    boxes = await asyncio.gather(*(async_client.create(images.busybox, network="none", memory="512m") for _ in range(4)))
    calls = [asyncio.create_task(box.exec(["sleep", "600"])) for box in boxes for _ in range(125)]
    for box in boxes:
        while len([command for command in await box.commands() if command.state == "running"]) < 125:
            assert not any(call.done() for call in calls)
            await asyncio.sleep(0.2)
    await asyncio.gather(*(box.exec(["killall", "sleep"]) for box in boxes))
    assert [result.signal for result in await asyncio.gather(*calls)] == ["SIGTERM"] * 500
