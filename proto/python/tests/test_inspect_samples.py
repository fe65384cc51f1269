"""The behaviour of the Inspect provider on real sandboxes, without Inspect."""

import subprocess

import anyio
import pytest
from conftest import eventually

import bulkhead
from bulkhead._compose.source import open_source
from bulkhead._compose.values import ComposeError
from bulkhead._episode import InfrastructureFault
from bulkhead._inspect_samples import Completed, OverLimit, Run, Unavailable, remove_leftovers

pytestmark = pytest.mark.anyio

LIMIT = 10 << 20
STOP_SIGNAL = 37  # SIGRTMIN+3, the one signal that ends the agent.
LONE = "services: {default: {image: $SAMPLE_METADATA_BUSYBOX, network_mode: none, entrypoint: []}}"


@pytest.fixture
def run(async_client):
    return Run(async_client)


@pytest.fixture
def start(run, images, tmp_path, request):
    async def start(text):
        (tmp_path / "compose.yaml").write_text(text)
        source = open_source("compose.yaml", tmp_path)
        return await run.start_sample(source, vars(images), {"task": request.node.name, "sample": 7})

    return start


async def output(sandbox, script, **options):
    done = await sandbox.exec(["sh", "-c", script], limit=LIMIT, **options)
    assert done.returncode == 0, done
    return done.stdout


def kill(client, sandbox):
    subprocess.run(["docker", "kill", client.get(sandbox.name).status().container], check=True, capture_output=True)


async def test_commands_and_files_end_as_inspect_expects(start, run, client, request):
    [box] = (
        await start("""services:
  default: {image: $SAMPLE_METADATA_SWEBENCH, user: dev, working_dir: /home/dev, mem_limit: 100m, network_mode: none}""")
    ).values()

    async def exec(*cmd, **options):
        return await box.exec(list(cmd), **{"limit": LIMIT, **options})

    await box.write_file("new/a.txt", "a\r\n")
    assert await box.read_file("/home/dev/new/a.txt", limit=3) == b"a\r\n"
    assert await output(box, "pwd; whoami; echo $A", cwd="new", env={"A": "1"}) == "/home/dev/new\ndev\n1\n"
    assert await output(box, "whoami", user="root") == "root\n"
    assert await output(box, "wc -c; echo é", stdin=b"\xff" * (3 << 20)) == f"{3 << 20}\né\n"
    assert await exec("sh", "-c", "echo out; echo err >&2; kill -TERM $$") == Completed(143, "out\n", "err\n")
    assert (await exec("absent")).returncode == 127
    assert "nobody-here" in (await exec("true", user="nobody-here")).stderr
    assert (await exec("echo", "x" * (200 << 10))).returncode != 0
    assert "memory" in (await exec("python3", "-c", "b'x' * (1 << 30)")).stderr

    with pytest.raises(TimeoutError) as timeout:
        await exec("sh", "-c", "echo so far; sleep 600", timeout=2)
    assert timeout.value.truncated_output == "so far\n"
    with pytest.raises(PermissionError):
        await exec("/etc/passwd")
    with pytest.raises(ValueError, match="embedded null byte"):
        await exec("echo", "\0")
    with pytest.raises(OverLimit, match="1 KiB"):
        await exec("head", "-c", "1025", "/dev/zero", limit=1024)
    with pytest.raises(OverLimit, match="2 bytes"):
        await box.read_file("new/a.txt", limit=2)
    await output(box, "mkfifo pipe")
    for file, kind in {"absent": FileNotFoundError, "new": IsADirectoryError, "/etc/shadow": PermissionError}.items():
        with pytest.raises(kind) as failure:
            await box.read_file(file, limit=LIMIT)
        assert failure.value.filename == file
    with pytest.raises(Unavailable):
        await box.write_file("pipe", "a")

    await run.end_sample(box.project, interrupted=False)
    [status] = client.sandboxes({"inspect.task": request.node.name, "inspect.sample": 7}, all=True)
    assert (status.name, status.state, status.fault) == (box.name, "deleted", "workload")


async def test_services_reach_each_other_and_a_fault_in_one_spoils_the_sample(start, run, client, tmp_path, caplog):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/flag").write_text("found")
    boxes = await start("""
services:
  web:
    image: $SAMPLE_METADATA_SWEBENCH
    working_dir: /srv/site
    volumes: [./site:/srv/site:ro]
    command: python3 -m http.server 8123
    healthcheck: {test: test -e flag && curl --fail localhost:8123/flag}
    networks: {default: {aliases: [shop.test]}}
  default:
    image: $SAMPLE_METADATA_SWEBENCH
    user: dev
    working_dir: /made/by/root
    command: sh -c '{ pwd; curl web:8123/flag; } > /tmp/draft; mv /tmp/draft /tmp/at-start'
    depends_on: {web: {condition: service_healthy}}
  apart: {image: $SAMPLE_METADATA_TERMINALBENCH, network_mode: none}
networks: {default: {internal: true}}
""")
    assert list(boxes) == ["default", "web", "apart"]
    assert not caplog.records
    default, web, apart = boxes.values()
    at_start = await output(default, "until [ -e /tmp/at-start ]; do sleep 0.1; done; cat /tmp/at-start", timeout=120)
    assert at_start == "/made/by/root\nfound"
    assert await output(default, "curl -sS shop.test:8123/flag; ! curl -s apart:8000") == "found"
    assert "Count" in await output(apart, "curl -sS localhost:8000/task.txt && ! curl -s web:8123")

    kill(client, web)
    eventually(lambda: client.get(web.name).status().restarts)
    with pytest.raises(InfrastructureFault, match=f"{web.name}: killed_externally"):
        await output(default, "true")
    with pytest.raises(InfrastructureFault):
        await run.end_sample(default.project, interrupted=False)
    assert not {box.name for box in boxes.values()} & {status.name for status in client.sandboxes()}


@pytest.mark.parametrize("cut", [kill, lambda client, box: client.get(box.name).stop()], ids=["killed", "stopped"])
async def test_a_command_that_is_cut_from_outside_has_no_result(start, client, cut):
    [box] = (await start(LONE)).values()

    def cut_once_running():
        eventually(lambda: client.get(box.name).files.exists("/tmp/running"))
        cut(client, box)

    async with anyio.create_task_group() as group:
        group.start_soon(anyio.to_thread.run_sync, cut_once_running)
        with pytest.raises(InfrastructureFault):
            await output(box, "touch /tmp/running; sleep 600")


async def test_a_sandbox_that_its_own_command_takes_down_goes_on_until_someone_stops_it(start, client):
    [box] = (await start(LONE)).values()
    assert (await box.exec(["sh", "-c", f"kill -{STOP_SIGNAL} 1; sleep 600"], limit=LIMIT, timeout=60)).returncode != 0
    eventually(lambda: client.get(box.name).status().restarts)
    assert await output(box, "echo back") == "back\n"
    client.get(box.name).stop()
    with pytest.raises(InfrastructureFault, match="stopped_by_user"):
        await output(box, "true")


async def test_a_sample_that_cannot_start_leaves_no_sandbox(start, client, request):
    with pytest.raises(bulkhead.ImageNotFound):
        await start("""services:
  first: {image: $SAMPLE_METADATA_BUSYBOX, network_mode: none, entrypoint: []}
  default: {image: localhost/absent, x-local: true, network_mode: none, depends_on: [first]}""")
    statuses = client.sandboxes({"inspect.task": request.node.name}, all=True)
    assert "first" in {status.spec.labels["inspect.service"] for status in statuses}
    assert {status.state for status in statuses} == {"deleted"}


async def test_a_dockerfile_is_built_and_its_failure_is_shown(run, images, tmp_path):
    (tmp_path / "Dockerfile").write_text(f"FROM {images.busybox}\nCOPY task.txt /\n")
    source = open_source("Dockerfile", tmp_path)
    with pytest.raises(ComposeError, match=r"task\.txt"):
        await run.prepare(source)
    (tmp_path / "task.txt").write_text("built")
    await run.prepare(source)
    [box] = (await run.start_sample(source, {}, {"task": "build"})).values()
    try:
        assert await box.read_file("/task.txt", limit=LIMIT) == b"built"
    finally:
        await run.close(keep=False)
        subprocess.run(["docker", "rmi", box.project.members["default"].status.image], check=True, capture_output=True)


async def test_kept_sandboxes_stay_until_they_are_cleaned_up(start, run, supervisor, client, box):
    [kept] = (await start(LONE)).values()
    assert await run.close(keep=True) == [kept.name]
    status = client.get(kept.name).status()
    assert (status.expires_at - status.created_at).days == 1
    async with bulkhead.AsyncClient(supervisor.address) as other:
        with pytest.raises(ValueError, match=box.name):
            await remove_leftovers(other, box.name)
        assert await remove_leftovers(other, None) == [kept.name]
    assert box.status().state == "running"
