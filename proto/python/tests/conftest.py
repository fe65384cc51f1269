"""Fixtures on a real supervisor and engine. `make python` provides the programs and the images."""

import itertools
import json
import os
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import bulkhead

SOURCE = Path(bulkhead.__file__).parents[1]
WAIT_LIMIT = 120


def eventually(check):
    """Return the first true value of check."""
    deadline = time.monotonic() + WAIT_LIMIT
    while not (value := check()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


class Supervisor:
    """A supervisor with a namespace and directories of its own."""

    numbers = itertools.count()

    def __init__(self, rig, *flags):
        number = f"{os.getpid()}-{next(self.numbers)}"
        self.dir = Path(rig["dir"], f"py{number}")
        self.dir.mkdir()
        (self.dir / "config.toml").touch()
        self.address = f"unix://{self.dir}/api.sock"
        self.namespace = f"{rig['namespace']}-{number}"
        self.env = {**os.environ, "BULKHEAD_HOST": self.address, "PYTHONPATH": str(SOURCE)}
        self.env["PATH"] = f"{rig['bin']}:{os.environ['PATH']}"
        self.command = [f"{rig['bin']}/bulkhead-supervisor", "--listen", self.address, "--namespace", self.namespace]
        self.command += ["--config", self.dir / "config.toml", "--state-dir", self.dir / "state", "--run-dir", self.dir / "run"]
        self.command += flags
        self.start()

    def start(self):
        with (self.dir / "log").open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)
        eventually(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def _answers(self):
        assert self.process.poll() is None, (self.dir / "log").read_text()
        try:
            with bulkhead.Client(self.address, retry_for=0) as client:
                return client.health()
        except bulkhead.Unreachable:
            return False


@pytest.fixture(scope="session")
def rig():
    if "BULKHEAD_TEST_RIG" not in os.environ:
        pytest.fail("this test needs a supervisor and an engine: run it with `make python`", pytrace=False)
    return json.loads(os.environ["BULKHEAD_TEST_RIG"])


@pytest.fixture(scope="session")
def images(rig):
    return SimpleNamespace(**rig["images"])


@pytest.fixture(scope="session")
def supervisor(rig):
    """Each worker has its own, and runs one test at a time. So a test that kills it only has to start it again."""
    supervisor = Supervisor(rig)
    yield supervisor
    supervisor.kill()


@pytest.fixture
def client(supervisor):
    with bulkhead.Client(supervisor.address) as client:
        yield client


@pytest.fixture(scope="session")
def box(supervisor, images):
    """A Debian sandbox for the tests that neither stop nor change it."""
    with bulkhead.Client(supervisor.address) as client:
        yield client.create(images.debian, network="none", memory="256m")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def async_client(supervisor, anyio_backend):
    async with bulkhead.AsyncClient(supervisor.address) as client:
        yield client
