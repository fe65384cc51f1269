"""The keyword arguments that several methods share, and the requests that they become."""

import base64
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypedDict

from . import _routes as routes
from . import models
from ._request import new_id
from ._units import Duration, Size, Strings, Time, millis, moment, size_bytes, string_values, strings
from .errors import InvalidRequest

StrPath: TypeAlias = str | os.PathLike[str]
CommandLine: TypeAlias = str | Sequence[StrPath]
"""Shell text, or a program and its arguments."""

ORPHAN_TIMEOUT = "5m"


class LimitOptions(TypedDict, total=False):
    """What a sandbox may use. A limit that is left out takes the supervisor's default, or stays as it is."""

    memory: Size | None
    cpus: float | None
    pids: int | None
    disk: Size | None
    shm: Size | None


class CreateOptions(LimitOptions, total=False):
    """The settings of a sandbox. Each is the flag of `bulkhead create` that has its name, unless it says otherwise."""

    snapshot: str | None
    """The snapshot to start from in place of an image, as `--from`."""
    command: CommandLine | None
    """The main command, run each time the sandbox starts."""
    image_command: bool | None
    user: str | None
    env: Mapping[str, object] | None
    cpu_env: bool | None
    labels: Mapping[str, object] | None
    network: str | None
    allow: Strings | None
    """The network rules. An empty list allows nothing."""
    runtime: str | None
    """The container runtime, such as gVisor's "runsc"."""
    workspace: str | None
    storage: models.Storage | None
    tmpfs: Mapping[str, Size] | None
    """The size for each path."""
    mounts: Strings | None
    """Each is "SOURCE:TARGET" or "SOURCE:TARGET:ro"."""
    source: Strings | None
    no_terminal: bool | None
    health_command: str | None
    """As `--health-cmd`."""
    wait_healthy: bool | None
    pull: models.Pull | None
    recover: models.Recover | None
    ttl: Duration | None
    idle_timeout: Duration | None
    orphan_timeout: Duration | None
    """How long it outlives this process. The default is five minutes."""
    on_expiry: models.OnExpiry | None
    """The default is "delete", unless `owned` is false."""
    delete_after: Duration | None
    owned: bool
    """If this is false, it stays when the client closes or this process dies."""


class ExecOptions(TypedDict, total=False):
    """How a command runs."""

    cwd: StrPath | None
    env: Mapping[str, object] | None
    empty_env: bool | None
    user: str | int | None
    login: bool | None
    """Set USER and LOGNAME to the user's name, and start the command, or a relative `cwd`, in that user's home."""
    tag: str | None
    """A name to find the command by in `commands`. Unlike an id, many commands may have it."""
    timeout: Duration | None
    """After this long, the command and all its descendants are ended, and the outcome is "timed_out"."""
    stdin: bytes | str | None
    open_stdin: bool | None
    """Keep stdin open for `send`."""
    terminal: tuple[int, int] | None
    """The rows and columns of a terminal to run on."""
    session: str | None
    """The live shell to run in, which is made on first use."""
    merge_streams: bool | None
    max_output: Size | None
    """The cap on stdout and stderr together. The default is 1 MiB."""
    binary: bool | None
    """Keep output that is not UTF-8, for the result's `stdout_data` and `stderr_data`."""
    no_record: bool | None
    id: str | None
    """An id of your own, with which even a harness that has restarted runs the command once."""


class LogOptions(TypedDict, total=False):
    """Which log records to find, as in `bulkhead logs`."""

    filters: Strings | None
    """Conditions on fields, such as "status>=500"."""
    logs: Strings | None
    since: Time | None
    until: Time | None
    context: int | None
    """How many records to add on either side of a match."""
    last: int | None
    follow: bool | None


class ReplayOptions(TypedDict, total=False):
    """How a history is run again, as in `bulkhead replay`."""

    into: str | None
    until: str | None
    dry_run: bool | None
    with_mounts: bool | None
    compare: models.Comparison | None
    ignore: list[str] | None


def refuse_unknown(options: Iterable[str], known: frozenset[str]) -> None:
    for name in options:
        if name not in known:
            raise TypeError(f"unexpected keyword argument {name!r}: the options are {', '.join(sorted(known))}")


def limits(options: LimitOptions) -> routes.Limits:
    return routes.Limits(
        memory_bytes=size_bytes(options.get("memory")),
        cpus=options.get("cpus"),
        pids=options.get("pids"),
        disk_bytes=size_bytes(options.get("disk")),
        shm_bytes=size_bytes(options.get("shm")),
    )


def spec(name: str | None, image: str | None, options: CreateOptions) -> routes.Spec:
    refuse_unknown(options, CreateOptions.__optional_keys__)
    owned, command = options.get("owned", True), options.get("command")
    return routes.Spec(
        name=name,
        image=image,
        from_=options.get("snapshot"),
        command=["/bin/sh", "-c", command] if isinstance(command, str) else _argv(command),
        image_command=options.get("image_command"),
        limits=limits(options),
        user=options.get("user"),
        env=string_values(options.get("env")),
        cpu_env=options.get("cpu_env"),
        labels=string_values(options.get("labels")),
        network=options.get("network"),
        allow=strings(options.get("allow")),
        runtime=options.get("runtime"),
        workspace=options.get("workspace"),
        storage=options.get("storage"),
        tmpfs=[routes.Tmpfs(path=path, size_bytes=size_bytes(size)) for path, size in (options.get("tmpfs") or {}).items()]
        or None,
        mounts=[_mount(text) for text in strings(options.get("mounts")) or []] or None,
        sessions=routes.SessionDefaults(startup_files=strings(options.get("source")), no_terminal=options.get("no_terminal")),
        health_command=options.get("health_command"),
        wait_healthy=options.get("wait_healthy"),
        pull=options.get("pull"),
        recover=options.get("recover"),
        ttl_ms=millis(options.get("ttl")),
        idle_timeout_ms=millis(options.get("idle_timeout")),
        orphan_timeout_ms=millis(options.get("orphan_timeout") or (ORPHAN_TIMEOUT if owned else None)),
        on_expiry=options.get("on_expiry") or ("delete" if owned else None),
        delete_after_ms=millis(options.get("delete_after")),
    )


def exec_request(command: CommandLine, options: ExecOptions) -> routes.ExecRequest:
    refuse_unknown(options, ExecOptions.__optional_keys__)
    stdin, terminal, cwd = options.get("stdin"), options.get("terminal"), options.get("cwd")
    binary = options.get("binary") or not isinstance(stdin, str | None)
    return routes.ExecRequest(
        id=options.get("id") or new_id("cmd"),
        script=command if isinstance(command, str) else None,
        argv=None if isinstance(command, str) else _argv(command),
        session=options.get("session"),
        cwd=None if cwd is None else os.fspath(cwd),
        env=string_values(options.get("env")),
        empty_env=options.get("empty_env"),
        user=user_name(options.get("user")),
        login=options.get("login"),
        tag=options.get("tag"),
        stdin=stdin if isinstance(stdin, str) and not binary else to_base64(stdin) if stdin else None,
        open_stdin=options.get("open_stdin"),
        terminal=routes.WindowSize(rows=terminal[0], cols=terminal[1]) if terminal else None,
        merge_streams=options.get("merge_streams"),
        timeout_ms=millis(options.get("timeout")),
        max_output_bytes=size_bytes(options.get("max_output")),
        encoding="base64" if binary else None,
        no_record=options.get("no_record"),
    )


def log_query(keywords: Iterable[str], options: LogOptions) -> dict[str, Any]:
    refuse_unknown(options, LogOptions.__optional_keys__)
    return {
        "keyword": list(keywords),
        "filter": strings(options.get("filters")),
        "log": strings(options.get("logs")),
        "since": moment(options.get("since")),
        "until": moment(options.get("until")),
        "context": options.get("context"),
        "last": options.get("last"),
        "follow": options.get("follow"),
    }


def user_name(user: str | int | None) -> str | None:
    return None if user is None else str(user)


def to_bytes(data: bytes | bytearray | memoryview | str) -> bytes:
    return data.encode() if isinstance(data, str) else bytes(data)


def to_base64(data: bytes | str) -> str:
    return base64.b64encode(to_bytes(data)).decode()


def _argv(words: Sequence[StrPath] | None) -> list[str] | None:
    return None if words is None else [str(word) for word in words]


def _mount(text: str) -> routes.Mount:
    match text.split(":"):
        case [source, target, *mode] if mode in ([], ["ro"], ["rw"]):
            return routes.Mount(source=os.path.abspath(source), target=target, read_only=mode == ["ro"])
    raise InvalidRequest(f"cannot read {text!r} as a mount", 'write it as "SOURCE:TARGET" or "SOURCE:TARGET:ro"')
