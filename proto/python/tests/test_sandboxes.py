import csv
import os
import socket
import subprocess
import sys
from contextlib import closing
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from conftest import Supervisor, eventually

import bulkhead


def test_a_sandbox_from_start_to_end(client, images, tmp_path):
    (tmp_path / "given").write_text("mounted")
    box = client.create(
        images.busybox,
        memory="64m",
        network="none",
        env={"SEED": 7},
        labels={"step": 1},
        tmpfs={"/scratch": "1m"},
        mounts=f"{tmp_path}:/given:ro",
        command="echo $SEED",
        ttl="1h",
    )
    assert box.command("main").wait().stdout == "7\n"
    assert box.files.read("/given/given") == b"mounted"
    assert abs(box.status().created_at - datetime.now(timezone.utc)) < timedelta(minutes=5)

    box.update(memory="96MiB", labels={"phase": "b"}, remove_labels="step")
    status = box.extend("1h")
    assert (status.resources.memory_bytes, status.spec.labels) == (96 << 20, {"phase": "b"})

    box.files.write("kept", "yes")
    box.backup(tmp_path / "backup.tar")
    box.files.write("later", "")
    box.stop()
    with pytest.raises(bulkhead.SandboxNotRunning) as raised:
        box.exec("true")
    assert raised.value.step.action == "start"
    box.start()
    box.rebuild(pids=200)
    box.restore(tmp_path / "backup.tar", exact=True)
    assert [entry.name for entry in box.files.list()] == ["kept"]
    assert (box.health().health, box.resources().pids.limit, box.unsaved().count) == ("healthy", 200, 0)


def test_the_record_names_the_cause(client, images, tmp_path):
    with client.create(images.busybox, memory="32m", network="none", labels={"test": "record"}) as box:
        box.exec("echo needle")
        box.export_history(tmp_path / "history.jsonl")
        result = box.exec(["dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"])
        assert (result.outcome, result.fault, result.limits_hit) == ("oom_killed", "workload", ["memory"])
        with closing(box.follow_events()) as events:
            assert any(event.type == "limit.hit" for event in events)
        assert any(record.command_id == result.id for record in box.journal())
        eventually(lambda: list(box.search_logs("needle", logs="command.log", since="1h")))

    assert [call.command_id for call in box.history(kinds="exec", last=1)] == [result.id]
    assert box.diagnose().findings[0].cause == "oom"
    assert "command.log" in [log.name for log in box.logs()]
    assert "echo needle" in [record.command for record in box.read_log("command.log")]
    assert box.name in [match.sandbox for match in client.search_logs("needle")]
    assert "echo needle" in [step.summary for step in client.replay(tmp_path / "history.jsonl", dry_run=True).steps]

    assert "bulkhead_commands_total" in client.metrics()
    assert [(row.id, row.cause) for row in client.report({"test": "record"}).sandboxes] == [(box.id, "oom")]
    client.save_report(tmp_path / "report.csv", "test=record")
    assert [row["name"] for row in csv.DictReader((tmp_path / "report.csv").read_text().splitlines())] == [box.name]
    box.save_diagnosis(tmp_path / "diagnosis.html")
    assert box.name in (tmp_path / "diagnosis.html").read_text()


def test_a_snapshot_brings_files_back(client, images):
    box = client.create(images.busybox, network="none")
    box.files.write("state", "prepared")
    snapshot = box.snapshot()
    box.files.write("state", "spoilt")
    box.reset(snapshot.name)
    assert box.files.read("state") == client.create(snapshot=snapshot.name).files.read("state") == b"prepared"
    client.remove_snapshot(snapshot.name)
    assert snapshot.name not in [listed.name for listed in client.snapshots()]


def test_network_rules(client, images):
    server = client.create(images.busybox, network="none", command="echo hello > index.html; httpd -f -p 8000")
    box = client.create(images.busybox, allow=[])
    fetch = "wget -qO- http://peer.test"
    assert not box.exec(fetch).ok
    assert {entry.verdict for entry in box.network_log()} == {"denied"}
    box.set_network(f"peer.test:80=sandbox/{server.name}:8000")
    eventually(lambda: box.exec(fetch).stdout == "hello\n")


def test_a_supervisor_on_tcp_wants_its_token(rig, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    token = os.urandom(16).hex()
    (tmp_path / "token").touch(0o600)
    (tmp_path / "token").write_text(token)
    supervisor = Supervisor(rig, "--listen", address, "--token-file", tmp_path / "token")
    try:
        monkeypatch.setenv("BULKHEAD_HOST", address)
        with bulkhead.Client() as client, pytest.raises(bulkhead.Unauthorized):
            client.sandboxes()
        monkeypatch.setenv("BULKHEAD_TOKEN", token + "\n")
        with bulkhead.Client() as client:
            assert client.health().namespace == supervisor.namespace
    finally:
        supervisor.kill()


def test_the_example(supervisor, client, images, tmp_path):
    example = Path(__file__).parents[1] / "examples/rollouts.py"
    command = [sys.executable, example, images.swebench, "--sabotage"]
    printed = subprocess.run(command, env=supervisor.env, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "dropped: killed_externally" in printed
    assert "3 of 7 rollouts passed" in printed
    assert "killed_externally" in (tmp_path / "report.html").read_text()
    assert client.sandboxes("run") == []
