"""Runs the code of the README and of docs/guides.

A `python` or `sh` block is run, and a `text` block must be in what the block before it printed. A `yaml` block is saved under
the name in its first line. A `console` block is not run: it installs something, or needs a framework that the tests lack.
"""

import functools
import http.server
import re
import subprocess
import threading
import zipfile
from pathlib import Path

import pytest
import yaml

from bulkhead._compose.source import open_source
from bulkhead._inspect_samples import Run
from bulkhead.mini_swe_agent import BulkheadEnvironment

ROOT = Path(__file__).parents[3]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    """A package index that has an empty release of the task's one requirement."""
    directory = tmp_path_factory.mktemp("mirror")
    (directory / "simple/six").mkdir(parents=True)
    with zipfile.ZipFile(directory / "simple/six/six-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("six-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: six\nVersion: 1\n")
        wheel.writestr("six-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("six-1.dist-info/RECORD", "")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def follow(supervisor, mirror, tmp_path, monkeypatch, capfd):
    """Return a function that follows a page. Only the image's name and the mirror's address differ from what a reader types."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    for name in ("BULKHEAD_HOST", "PATH"):
        monkeypatch.setenv(name, supervisor.env[name])

    def follow(page, image, languages=("python", "sh", "yaml", "text"), base=None):
        text = (ROOT / page).read_text().replace("swe-task", image)
        text = text.replace("docker build", f"docker build --network none --build-arg BASE={base}")
        text = text.replace("--index-url https:", "--trusted-host mirror.example.com --index-url http:")
        text = re.sub(r'(allow[ =:\["]+mirror\.example\.com)', rf"\1:80={mirror}", text)
        variables, printed = {}, ""
        for language, code in (block for block in BLOCK.findall(text) if block[0] in languages):
            if language == "python":
                exec(compile(code, page, "exec"), variables)
            elif language == "sh":
                subprocess.run(["sh", "-ec", code], check=True)
            elif language == "yaml":
                Path(code.split()[1]).write_text(code)
            else:
                assert re.search(".*".join(map(re.escape, code.strip().split("..."))), printed, re.DOTALL), printed
            printed = capfd.readouterr().out
        return printed

    return follow


def test_the_readme(follow, images, client):
    printed = follow("README.md", images.swebench, ["python"])
    assert printed == "exited none\noom_killed workload\n"
    assert "oom" in Path("night.html").read_text()


def test_the_guide_and_then_the_shell(follow, images, supervisor, client):
    image = f"swe-task-{supervisor.namespace}"
    try:
        follow("docs/guides/rollouts.md", image, base=images.debian)
        assert "killed_externally" in Path("first.html").read_text()
        follow("docs/guides/shell.md", image)
    finally:
        client.remove("run")
        subprocess.run(["docker", "rmi", "--force", image], check=True)


@pytest.mark.anyio
async def test_the_inspect_page(follow, images, async_client):
    follow("docs/guides/inspect.md", images.swebench, ["yaml"])
    run = Run(async_client)
    boxes = await run.start_sample(open_source("compose.yaml", Path.cwd()), {}, {"task": "task", "sample": 1})
    listed = await boxes["default"].exec(["curl", "--silent", "mirror.example.com/simple/"], limit=1000)
    await run.close(keep=False)
    assert "six/" in listed.stdout
    assert follow("docs/guides/inspect.md", images.swebench, ["sh"]).count("1 sandbox.") == 2


def test_the_mini_swe_agent_page(follow, images):
    follow("docs/guides/mini-swe-agent.md", images.swebench)
    settings = yaml.safe_load(Path("bulkhead.yaml").read_text())["environment"]
    assert settings.pop("environment_class") == f"bulkhead.mini_swe_agent.{BulkheadEnvironment.__name__}"
    environment = BulkheadEnvironment(**settings)
    assert "FAILED (failures=1)" in environment.execute({"command": "python -m unittest"})["output"]
    environment.cleanup()
