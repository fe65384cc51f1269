# Generated from openapi.yaml by `make generate`. DO NOT EDIT.
"""A function for each route, and a class for each JSON body. A field that is None is not sent."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from . import models
from ._request import Request, segment


@dataclass(kw_only=True)
class AttributesRequest:
    set: dict[str, str] | None = None
    remove: list[str] | None = None


@dataclass(kw_only=True)
class CommitRequest:
    image: str | None = None


@dataclass(kw_only=True)
class ExecRequest:
    id: str | None = None
    argv: list[str] | None = None
    script: str | None = None
    session: str | None = None
    cwd: str | None = None
    env: dict[str, str] | None = None
    empty_env: bool | None = None
    user: str | None = None
    login: bool | None = None
    tag: str | None = None
    stdin: str | None = None
    open_stdin: bool | None = None
    terminal: WindowSize | None = None
    merge_streams: bool | None = None
    timeout_ms: int | None = None
    max_output_bytes: int | None = None
    encoding: models.Encoding | None = None
    no_record: bool | None = None


@dataclass(kw_only=True)
class ExpectRequest:
    patterns: list[str] | None = None
    stream: models.Stream | None = None
    offset: int | None = None
    timeout_ms: int | None = None
    encoding: models.Encoding | None = None


@dataclass(kw_only=True)
class ExtendRequest:
    by_ms: int | None = None


@dataclass(kw_only=True)
class ForkRequest:
    id: str | None = None
    count: int | None = None
    labels: dict[str, str] | None = None
    storage: models.Storage | None = None
    orphan_timeout_ms: int | None = None


@dataclass(kw_only=True)
class InputRequest:
    data: str | None = None
    encoding: models.Encoding | None = None
    close: bool | None = None


@dataclass(kw_only=True)
class KeepAliveRequest:
    sandboxes: list[str] | None = None


@dataclass(kw_only=True)
class KillRequest:
    grace_ms: int | None = None
    reason: str | None = None
    limit: models.Limit | None = None


@dataclass(kw_only=True)
class Limits:
    memory_bytes: int | None = None
    cpus: float | None = None
    pids: int | None = None
    disk_bytes: int | None = None
    shm_bytes: int | None = None


@dataclass(kw_only=True)
class Mount:
    source: str | None = None
    target: str | None = None
    read_only: bool | None = None


@dataclass(kw_only=True)
class NetworkRequest:
    allow: list[str] | None = None


@dataclass(kw_only=True)
class PoolRequest:
    name: str | None = None
    size: int | None = None
    spec: Spec | None = None


@dataclass(kw_only=True)
class RebuildRequest:
    image: str | None = None
    limits: Limits | None = None
    force: bool | None = None
    keep: list[str] | None = None


@dataclass(kw_only=True)
class ResetRequest:
    snapshot: str | None = None


@dataclass(kw_only=True)
class SessionDefaults:
    startup_files: list[str] | None = None
    no_terminal: bool | None = None


@dataclass(kw_only=True)
class SessionRequest:
    name: str | None = None
    cwd: str | None = None
    env: dict[str, str] | None = None
    empty_env: bool | None = None
    user: str | None = None
    no_terminal: bool | None = None
    bashrc: bool | None = None
    startup_files: list[str] | None = None
    startup_timeout_ms: int | None = None


@dataclass(kw_only=True)
class SignalRequest:
    signal: str | None = None


@dataclass(kw_only=True)
class SnapshotRequest:
    name: str | None = None


@dataclass(kw_only=True)
class Spec:
    name: str | None = None
    image: str | None = None
    from_: str | None = None
    command: list[str] | None = None
    limits: Limits | None = None
    tmpfs: list[Tmpfs] | None = None
    mounts: list[Mount] | None = None
    network: str | None = None
    user: str | None = None
    env: dict[str, str] | None = None
    labels: dict[str, str] | None = None
    storage: models.Storage | None = None
    recover: models.Recover | None = None
    pull: models.Pull | None = None
    ttl_ms: int | None = None
    idle_timeout_ms: int | None = None
    on_expiry: models.OnExpiry | None = None
    delete_after_ms: int | None = None
    orphan_timeout_ms: int | None = None
    wait_healthy: bool | None = None
    health_command: str | None = None
    sessions: SessionDefaults | None = None
    workspace: str | None = None
    image_command: bool | None = None
    cpu_env: bool | None = None
    replay_of: str | None = None
    allow: list[str] | None = None
    runtime: str | None = None


@dataclass(kw_only=True)
class TakeRequest:
    id: str | None = None
    labels: dict[str, str] | None = None
    orphan_timeout_ms: int | None = None


@dataclass(kw_only=True)
class Tmpfs:
    path: str | None = None
    size_bytes: int | None = None


@dataclass(kw_only=True)
class UpdateRequest:
    limits: Limits | None = None
    labels: dict[str, str] | None = None
    remove_labels: list[str] | None = None


@dataclass(kw_only=True)
class WindowSize:
    rows: int | None = None
    cols: int | None = None


def keep_alive(body: KeepAliveRequest) -> Request[None]:
    return Request("POST", "/v1/keepalive", reply=None, body=body)


def create_pool(body: PoolRequest) -> Request[models.Pool]:
    return Request("POST", "/v1/pools", reply=models.Pool, body=body)


def list_pools() -> Request[list[models.Pool]]:
    return Request("GET", "/v1/pools", reply=list[models.Pool], repeatable=True)


def get_pool(pool: str) -> Request[models.Pool]:
    return Request("GET", f"/v1/pools/{segment(pool)}", reply=models.Pool, repeatable=True)


def delete_pool(pool: str) -> Request[models.Pool]:
    return Request("DELETE", f"/v1/pools/{segment(pool)}", reply=models.Pool)


def take_from_pool(pool: str, body: TakeRequest) -> Request[models.Sandbox]:
    return Request("POST", f"/v1/pools/{segment(pool)}/take", reply=models.Sandbox, body=body)


def report(*, label: list[str] | None = None, since: datetime | None = None, until: datetime | None = None) -> Request[models.Report]:
    return Request("GET", "/v1/report", reply=models.Report, query={"label": label, "since": since, "until": until}, repeatable=True)


def report_csv(*, label: list[str] | None = None, since: datetime | None = None, until: datetime | None = None) -> Request[None]:
    return Request("GET", "/v1/report.csv", reply=None, query={"label": label, "since": since, "until": until}, repeatable=True)


def report_page(*, label: list[str] | None = None, since: datetime | None = None, until: datetime | None = None) -> Request[None]:
    return Request("GET", "/v1/report.html", reply=None, query={"label": label, "since": since, "until": until}, repeatable=True)


def diagnosis_page(sandbox: str, *, at: datetime | None = None) -> Request[None]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/diagnosis.html", reply=None, query={"at": at}, repeatable=True)


def health(sandbox: str) -> Request[models.AgentHealth]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/health", reply=models.AgentHealth, repeatable=True)


def resources(sandbox: str) -> Request[models.Resources]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/resources", reply=models.Resources, repeatable=True)


def list_processes(sandbox: str) -> Request[list[models.Process]]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/processes", reply=list[models.Process], repeatable=True)


def read_journal(sandbox: str, *, boot: str | None = None, after: int | None = None, follow: bool | None = None) -> Request[models.LogRecord]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/journal", reply=models.LogRecord, query={"boot": boot, "after": after, "follow": follow}, repeatable=True)


def exec(sandbox: str, body: ExecRequest) -> Request[models.Result]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/exec", reply=models.Result, body=body)


def exec_stream(sandbox: str) -> Request[models.Control]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/exec/stream", reply=models.Control)


def start_command(sandbox: str, body: ExecRequest) -> Request[models.Command]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/commands", reply=models.Command, body=body)


def list_commands(sandbox: str, *, running: bool | None = None, pid: int | None = None, tag: str | None = None, invocation: bool | None = None) -> Request[list[models.Command]]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/commands", reply=list[models.Command], query={"running": running, "pid": pid, "tag": tag, "invocation": invocation}, repeatable=True)


def get_command(sandbox: str, id: str, *, wait_ms: int | None = None, encoding: models.Encoding | None = None) -> Request[models.Command]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/commands/{segment(id)}", reply=models.Command, query={"wait_ms": wait_ms, "encoding": encoding}, repeatable=True)


def attach_command(sandbox: str, id: str, *, stdout_offset: int | None = None, stderr_offset: int | None = None, live: bool | None = None) -> Request[models.Control]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/commands/{segment(id)}/attach", reply=models.Control, query={"stdout_offset": stdout_offset, "stderr_offset": stderr_offset, "live": live})


def expect_output(sandbox: str, id: str, body: ExpectRequest) -> Request[models.ExpectReply]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/commands/{segment(id)}/expect", reply=models.ExpectReply, body=body, repeatable=True)


def send_input(sandbox: str, id: str, body: InputRequest) -> Request[None]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/commands/{segment(id)}/stdin", reply=None, body=body)


def signal_command(sandbox: str, id: str, body: SignalRequest) -> Request[models.Command]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/commands/{segment(id)}/signal", reply=models.Command, body=body)


def resize_terminal(sandbox: str, id: str, body: WindowSize) -> Request[None]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/commands/{segment(id)}/resize", reply=None, body=body)


def kill_command(sandbox: str, id: str, body: KillRequest) -> Request[models.Command]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/commands/{segment(id)}/kill", reply=models.Command, body=body)


def create_session(sandbox: str, body: SessionRequest) -> Request[models.Session]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/sessions", reply=models.Session, body=body)


def list_sessions(sandbox: str) -> Request[list[models.Session]]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/sessions", reply=list[models.Session], repeatable=True)


def interrupt_session(sandbox: str, session: str) -> Request[models.Session]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/sessions/{segment(session)}/interrupt", reply=models.Session)


def close_session(sandbox: str, session: str) -> Request[None]:
    return Request("DELETE", f"/v1/sandboxes/{segment(sandbox)}/sessions/{segment(session)}", reply=None)


def read_file(sandbox: str, *, path: str | None = None, user: str | None = None, as_root: bool | None = None, from_home: bool | None = None, follow_link: bool | None = None, mode: str | None = None, recursive: bool | None = None, depth: int | None = None, details: bool | None = None, to: str | None = None) -> Request[None]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/files/content", reply=None, query={"path": path, "user": user, "as_root": as_root, "from_home": from_home, "follow_link": follow_link, "mode": mode, "recursive": recursive, "depth": depth, "details": details, "to": to}, repeatable=True)


def write_file(sandbox: str, *, path: str | None = None, user: str | None = None, as_root: bool | None = None, from_home: bool | None = None, follow_link: bool | None = None, mode: str | None = None, recursive: bool | None = None, depth: int | None = None, details: bool | None = None, to: str | None = None) -> Request[models.FileInfo]:
    return Request("PUT", f"/v1/sandboxes/{segment(sandbox)}/files/content", reply=models.FileInfo, media="application/octet-stream", query={"path": path, "user": user, "as_root": as_root, "from_home": from_home, "follow_link": follow_link, "mode": mode, "recursive": recursive, "depth": depth, "details": details, "to": to})


def stat_file(sandbox: str, *, path: str | None = None, user: str | None = None, as_root: bool | None = None, from_home: bool | None = None, follow_link: bool | None = None, mode: str | None = None, recursive: bool | None = None, depth: int | None = None, details: bool | None = None, to: str | None = None) -> Request[models.FileInfo]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/files/stat", reply=models.FileInfo, query={"path": path, "user": user, "as_root": as_root, "from_home": from_home, "follow_link": follow_link, "mode": mode, "recursive": recursive, "depth": depth, "details": details, "to": to}, repeatable=True)


def list_files(sandbox: str, *, path: str | None = None, user: str | None = None, as_root: bool | None = None, from_home: bool | None = None, follow_link: bool | None = None, mode: str | None = None, recursive: bool | None = None, depth: int | None = None, details: bool | None = None, to: str | None = None) -> Request[list[models.FileInfo]]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/files", reply=list[models.FileInfo], query={"path": path, "user": user, "as_root": as_root, "from_home": from_home, "follow_link": follow_link, "mode": mode, "recursive": recursive, "depth": depth, "details": details, "to": to}, repeatable=True)


def remove_file(sandbox: str, *, path: str | None = None, user: str | None = None, as_root: bool | None = None, from_home: bool | None = None, follow_link: bool | None = None, mode: str | None = None, recursive: bool | None = None, depth: int | None = None, details: bool | None = None, to: str | None = None) -> Request[None]:
    return Request("DELETE", f"/v1/sandboxes/{segment(sandbox)}/files", reply=None, query={"path": path, "user": user, "as_root": as_root, "from_home": from_home, "follow_link": follow_link, "mode": mode, "recursive": recursive, "depth": depth, "details": details, "to": to})


def download_archive(sandbox: str, *, path: str | None = None, user: str | None = None, as_root: bool | None = None, from_home: bool | None = None, follow_link: bool | None = None, mode: str | None = None, recursive: bool | None = None, depth: int | None = None, details: bool | None = None, to: str | None = None) -> Request[None]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/files/archive", reply=None, query={"path": path, "user": user, "as_root": as_root, "from_home": from_home, "follow_link": follow_link, "mode": mode, "recursive": recursive, "depth": depth, "details": details, "to": to}, repeatable=True)


def upload_archive(sandbox: str, *, path: str | None = None, user: str | None = None, as_root: bool | None = None, from_home: bool | None = None, follow_link: bool | None = None, mode: str | None = None, recursive: bool | None = None, depth: int | None = None, details: bool | None = None, to: str | None = None) -> Request[None]:
    return Request("PUT", f"/v1/sandboxes/{segment(sandbox)}/files/archive", reply=None, media="application/x-tar", query={"path": path, "user": user, "as_root": as_root, "from_home": from_home, "follow_link": follow_link, "mode": mode, "recursive": recursive, "depth": depth, "details": details, "to": to})


def make_directory(sandbox: str, *, path: str | None = None, user: str | None = None, as_root: bool | None = None, from_home: bool | None = None, follow_link: bool | None = None, mode: str | None = None, recursive: bool | None = None, depth: int | None = None, details: bool | None = None, to: str | None = None) -> Request[models.FileInfo]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/files/directory", reply=models.FileInfo, query={"path": path, "user": user, "as_root": as_root, "from_home": from_home, "follow_link": follow_link, "mode": mode, "recursive": recursive, "depth": depth, "details": details, "to": to})


def move_file(sandbox: str, *, path: str | None = None, user: str | None = None, as_root: bool | None = None, from_home: bool | None = None, follow_link: bool | None = None, mode: str | None = None, recursive: bool | None = None, depth: int | None = None, details: bool | None = None, to: str | None = None) -> Request[models.FileInfo]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/files/move", reply=models.FileInfo, query={"path": path, "user": user, "as_root": as_root, "from_home": from_home, "follow_link": follow_link, "mode": mode, "recursive": recursive, "depth": depth, "details": details, "to": to})


def set_attributes(sandbox: str, body: AttributesRequest, *, path: str | None = None, user: str | None = None, as_root: bool | None = None, from_home: bool | None = None, follow_link: bool | None = None, mode: str | None = None, recursive: bool | None = None, depth: int | None = None, details: bool | None = None, to: str | None = None) -> Request[models.FileInfo]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/files/attributes", reply=models.FileInfo, body=body, query={"path": path, "user": user, "as_root": as_root, "from_home": from_home, "follow_link": follow_link, "mode": mode, "recursive": recursive, "depth": depth, "details": details, "to": to})


def forward_port(sandbox: str, port: str) -> Request[None]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/ports/{segment(port)}", reply=None)


def get_sandbox(sandbox: str) -> Request[models.Sandbox]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}", reply=models.Sandbox, repeatable=True)


def delete_sandbox(sandbox: str, *, no_wait: bool | None = None) -> Request[models.Operation]:
    return Request("DELETE", f"/v1/sandboxes/{segment(sandbox)}", reply=models.Operation, query={"no_wait": no_wait})


def start_sandbox(sandbox: str, *, no_wait: bool | None = None) -> Request[models.Operation]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/start", reply=models.Operation, query={"no_wait": no_wait})


def stop_sandbox(sandbox: str, *, no_wait: bool | None = None) -> Request[models.Operation]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/stop", reply=models.Operation, query={"no_wait": no_wait})


def pause_sandbox(sandbox: str, *, no_wait: bool | None = None) -> Request[models.Operation]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/pause", reply=models.Operation, query={"no_wait": no_wait})


def rebuild_sandbox(sandbox: str, body: RebuildRequest, *, no_wait: bool | None = None) -> Request[models.Operation]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/rebuild", reply=models.Operation, body=body, query={"no_wait": no_wait})


def update_sandbox(sandbox: str, body: UpdateRequest, *, no_wait: bool | None = None) -> Request[models.Operation]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/update", reply=models.Operation, body=body, query={"no_wait": no_wait})


def extend_sandbox(sandbox: str, body: ExtendRequest) -> Request[models.Sandbox]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/extend", reply=models.Sandbox, body=body)


def commit_sandbox(sandbox: str, body: CommitRequest) -> Request[models.Image]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/commit", reply=models.Image, body=body)


def backup_workspace(sandbox: str) -> Request[None]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/workspace", reply=None, repeatable=True)


def restore_workspace(sandbox: str, *, exact: bool | None = None) -> Request[None]:
    return Request("PUT", f"/v1/sandboxes/{segment(sandbox)}/workspace", reply=None, media="application/x-tar", query={"exact": exact})


def find_unsaved(sandbox: str, *, keep: list[str] | None = None) -> Request[models.Unsaved]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/workspace/unsaved", reply=models.Unsaved, query={"keep": keep}, repeatable=True)


def set_network(sandbox: str, body: NetworkRequest) -> Request[models.Sandbox]:
    return Request("PUT", f"/v1/sandboxes/{segment(sandbox)}/network", reply=models.Sandbox, body=body)


def network_log(sandbox: str) -> Request[list[models.NetworkEntry]]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/network/log", reply=list[models.NetworkEntry], repeatable=True)


def list_events(sandbox: str, *, since: datetime | None = None, until: datetime | None = None, kind: list[str] | None = None, request_id: str | None = None, after: int | None = None, last: int | None = None, follow: bool | None = None, with_secrets: bool | None = None) -> Request[list[models.Event]]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/events", reply=list[models.Event], query={"since": since, "until": until, "kind": kind, "request_id": request_id, "after": after, "last": last, "follow": follow, "with_secrets": with_secrets}, repeatable=True)


def list_history(sandbox: str, *, since: datetime | None = None, until: datetime | None = None, kind: list[str] | None = None, request_id: str | None = None, after: int | None = None, last: int | None = None, follow: bool | None = None, with_secrets: bool | None = None) -> Request[list[models.Call]]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/history", reply=list[models.Call], query={"since": since, "until": until, "kind": kind, "request_id": request_id, "after": after, "last": last, "follow": follow, "with_secrets": with_secrets}, repeatable=True)


def export_history(sandbox: str, *, since: datetime | None = None, until: datetime | None = None, kind: list[str] | None = None, request_id: str | None = None, after: int | None = None, last: int | None = None, follow: bool | None = None, with_secrets: bool | None = None) -> Request[models.ExportHeader]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/history/export", reply=models.ExportHeader, query={"since": since, "until": until, "kind": kind, "request_id": request_id, "after": after, "last": last, "follow": follow, "with_secrets": with_secrets}, repeatable=True)


def replay_sandbox(sandbox: str, *, into: str | None = None, until: str | None = None, dry_run: bool | None = None, with_mounts: bool | None = None, compare: models.Comparison | None = None, ignore: list[str] | None = None) -> Request[models.Replay]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/replay", reply=models.Replay, query={"into": into, "until": until, "dry_run": dry_run, "with_mounts": with_mounts, "compare": compare, "ignore": ignore})


def diagnose(sandbox: str, *, at: datetime | None = None) -> Request[models.Diagnosis]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/diagnosis", reply=models.Diagnosis, query={"at": at}, repeatable=True)


def list_samples(sandbox: str, *, since: datetime | None = None, until: datetime | None = None, kind: list[str] | None = None, request_id: str | None = None, after: int | None = None, last: int | None = None, follow: bool | None = None, with_secrets: bool | None = None) -> Request[list[models.Sample]]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/samples", reply=list[models.Sample], query={"since": since, "until": until, "kind": kind, "request_id": request_id, "after": after, "last": last, "follow": follow, "with_secrets": with_secrets}, repeatable=True)


def list_logs(sandbox: str) -> Request[list[models.LogInfo]]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/logs", reply=list[models.LogInfo], repeatable=True)


def search_logs(sandbox: str, *, keyword: list[str] | None = None, filter: list[str] | None = None, log: list[str] | None = None, since: datetime | None = None, until: datetime | None = None, context: int | None = None, last: int | None = None, follow: bool | None = None) -> Request[models.LogMatch]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/logs/search", reply=models.LogMatch, query={"keyword": keyword, "filter": filter, "log": log, "since": since, "until": until, "context": context, "last": last, "follow": follow}, repeatable=True)


def download_log(sandbox: str, log: str) -> Request[models.LogRecord]:
    return Request("GET", f"/v1/sandboxes/{segment(sandbox)}/logs/{segment(log)}/content", reply=models.LogRecord, repeatable=True)


def supervisor_health() -> Request[models.SupervisorHealth]:
    return Request("GET", "/v1/health", reply=models.SupervisorHealth, repeatable=True)


def doctor() -> Request[list[models.Check]]:
    return Request("GET", "/v1/doctor", reply=list[models.Check], repeatable=True)


def create_sandbox(body: Spec, *, no_wait: bool | None = None) -> Request[models.Operation]:
    return Request("POST", "/v1/sandboxes", reply=models.Operation, body=body, query={"no_wait": no_wait})


def list_sandboxes(*, all: bool | None = None, label: list[str] | None = None) -> Request[list[models.Sandbox]]:
    return Request("GET", "/v1/sandboxes", reply=list[models.Sandbox], query={"all": all, "label": label}, repeatable=True)


def get_operation(id: str, *, wait_ms: int | None = None) -> Request[models.Operation]:
    return Request("GET", f"/v1/operations/{segment(id)}", reply=models.Operation, query={"wait_ms": wait_ms}, repeatable=True)


def top() -> Request[list[models.Sample]]:
    return Request("GET", "/v1/top", reply=list[models.Sample], repeatable=True)


def search_all_logs(*, keyword: list[str] | None = None, filter: list[str] | None = None, log: list[str] | None = None, since: datetime | None = None, until: datetime | None = None, context: int | None = None, last: int | None = None, follow: bool | None = None) -> Request[models.LogMatch]:
    return Request("GET", "/v1/logs/search", reply=models.LogMatch, query={"keyword": keyword, "filter": filter, "log": log, "since": since, "until": until, "context": context, "last": last, "follow": follow}, repeatable=True)


def replay_export(*, into: str | None = None, until: str | None = None, dry_run: bool | None = None, with_mounts: bool | None = None, compare: models.Comparison | None = None, ignore: list[str] | None = None) -> Request[models.Replay]:
    return Request("POST", "/v1/replay", reply=models.Replay, media="application/x-ndjson", query={"into": into, "until": until, "dry_run": dry_run, "with_mounts": with_mounts, "compare": compare, "ignore": ignore})


def create_snapshot(sandbox: str, body: SnapshotRequest) -> Request[models.Snapshot]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/snapshots", reply=models.Snapshot, body=body)


def fork_sandbox(sandbox: str, body: ForkRequest) -> Request[list[models.Sandbox]]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/fork", reply=list[models.Sandbox], body=body)


def reset_sandbox(sandbox: str, body: ResetRequest, *, no_wait: bool | None = None) -> Request[models.Operation]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/reset", reply=models.Operation, body=body, query={"no_wait": no_wait})


def list_snapshots() -> Request[list[models.Snapshot]]:
    return Request("GET", "/v1/snapshots", reply=list[models.Snapshot], repeatable=True)


def get_snapshot(snapshot: str) -> Request[models.Snapshot]:
    return Request("GET", f"/v1/snapshots/{segment(snapshot)}", reply=models.Snapshot, repeatable=True)


def delete_snapshot(snapshot: str) -> Request[models.Snapshot]:
    return Request("DELETE", f"/v1/snapshots/{segment(snapshot)}", reply=models.Snapshot)


def create_watch(sandbox: str, *, path: str | None = None, user: str | None = None, from_home: bool | None = None, as_root: bool | None = None, recursive: bool | None = None, details: bool | None = None, idle_timeout_ms: int | None = None) -> Request[models.Watch]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/watches", reply=models.Watch, query={"path": path, "user": user, "from_home": from_home, "as_root": as_root, "recursive": recursive, "details": details, "idle_timeout_ms": idle_timeout_ms})


def read_watch(sandbox: str, watch: str, *, wait_ms: int | None = None) -> Request[list[models.FileEvent]]:
    return Request("POST", f"/v1/sandboxes/{segment(sandbox)}/watches/{segment(watch)}/read", reply=list[models.FileEvent], query={"wait_ms": wait_ms})


def close_watch(sandbox: str, watch: str) -> Request[None]:
    return Request("DELETE", f"/v1/sandboxes/{segment(sandbox)}/watches/{segment(watch)}", reply=None)


def metrics() -> Request[None]:
    return Request("GET", "/metrics", reply=None, repeatable=True)
