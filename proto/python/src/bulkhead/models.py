# Generated from openapi.yaml by `make generate`. DO NOT EDIT.
"""The supervisor's replies. A later release may add values to each set of literals."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypeAlias

from ._model import Model, ResultBase

Action: TypeAlias = str | Literal[
    "start",
    "stop",
    "update",
    "rebuild",
    "backup",
    "kill",
    "attach",
    "list_sandboxes",
    "status",
    "diagnose",
    "events",
    "history",
    "search_logs",
    "list_processes",
    "list_files",
    "remove_file",
    "list_commands",
    "list_sessions",
    "operation",
    "top",
    "doctor",
    "set_network",
    "network_log",
    "list_snapshots",
]
CallKind: TypeAlias = str | Literal[
    "lifecycle",
    "exec",
    "command",
    "session",
    "file",
    "port",
    "inspect",
]
CallState: TypeAlias = str | Literal[
    "pending",
    "answered",
    "lost",
]
Cause: TypeAlias = str | Literal[
    "stopped_by_user",
    "expired",
    "oom",
    "pid_limit",
    "disk_full",
    "killed_externally",
    "host_reboot",
    "engine_restart",
    "agent_crashed",
    "paused",
    "start_failed",
    "preempted",
    "system_damage",
    "timed_out",
    "cpu_starved",
    "host_oom",
    "network_denied",
    "supervisor_away",
    "degraded",
    "unknown",
]
CheckStatus: TypeAlias = str | Literal[
    "ok",
    "warning",
    "failed",
]
Code: TypeAlias = str | Literal[
    "invalid_request",
    "unauthorized",
    "forbidden",
    "route_not_found",
    "too_large",
    "busy",
    "unsupported",
    "deadline_exceeded",
    "internal",
    "unreachable",
    "program_not_found",
    "not_executable",
    "cwd_not_found",
    "user_not_found",
    "shell_not_found",
    "pid_limit",
    "out_of_memory",
    "out_of_descriptors",
    "disk_full",
    "command_not_found",
    "command_conflict",
    "command_ended",
    "stdin_closed",
    "session_not_found",
    "session_exists",
    "file_not_found",
    "file_exists",
    "watch_not_found",
    "is_directory",
    "not_directory",
    "not_empty",
    "special_file",
    "permission_denied",
    "read_only",
    "bad_archive",
    "port_unreachable",
    "agent_stopping",
    "sandbox_not_found",
    "sandbox_exists",
    "sandbox_not_running",
    "sandbox_paused",
    "sandbox_missing",
    "operation_not_found",
    "superseded",
    "interrupted",
    "engine_unreachable",
    "image_not_found",
    "pull_failed",
    "start_failed",
    "backup_failed",
    "agent_unusable",
    "agent_unreachable",
    "bad_agent_reply",
    "log_not_found",
    "store_unavailable",
    "snapshot_not_found",
    "snapshot_exists",
    "snapshot_missing",
    "pool_not_found",
    "pool_exists",
]
CommandState: TypeAlias = str | Literal[
    "queued",
    "running",
    "ended",
]
Comparison: TypeAlias = str | Literal[
    "output",
    "status",
]
ControlType: TypeAlias = str | Literal[
    "start",
    "resize",
    "close_stdin",
    "started",
    "gap",
    "result",
    "error",
]
DiskEnforcement: TypeAlias = str | Literal[
    "quota",
    "soft",
    "eviction",
]
Encoding: TypeAlias = str | Literal[
    "text",
    "base64",
]
EventType: TypeAlias = str | Literal[
    "sandbox.state_changed",
    "sandbox.health_changed",
    "sandbox.preempted",
    "sandbox.recovered",
    "operation.started",
    "operation.succeeded",
    "operation.failed",
    "pressure.raised",
    "pressure.cleared",
    "limit.hit",
    "sandbox.taken",
    "network.denied",
]
Fault: TypeAlias = str | Literal[
    "none",
    "workload",
    "infrastructure",
]
FileChange: TypeAlias = str | Literal[
    "created",
    "written",
    "removed",
    "moved",
    "changed",
    "overflowed",
]
FileType: TypeAlias = str | Literal[
    "file",
    "directory",
    "symlink",
    "special",
]
Health: TypeAlias = str | Literal[
    "healthy",
    "degraded",
    "unresponsive",
]
Isolation: TypeAlias = str | Literal[
    "loopback",
    "policy",
    "none",
]
Level: TypeAlias = str | Literal[
    "DEBUG",
    "INFO",
    "WARN",
    "ERROR",
]
Limit: TypeAlias = str | Literal[
    "memory",
    "pids",
    "disk",
]
LogName: TypeAlias = str | Literal[
    "command.log",
    "access.log",
    "agent.log",
    "console.log",
    "supervisor.log",
]
NetworkMode: TypeAlias = str | Literal[
    "transparent",
    "proxy",
]
NetworkVerdict: TypeAlias = str | Literal[
    "allowed",
    "denied",
    "unknown_host",
    "unreachable",
    "busy",
    "supervisor_away",
]
OnExpiry: TypeAlias = str | Literal[
    "stop",
    "delete",
]
OperationKind: TypeAlias = str | Literal[
    "create",
    "start",
    "stop",
    "pause",
    "rebuild",
    "reset",
    "update",
    "delete",
]
OperationState: TypeAlias = str | Literal[
    "queued",
    "running",
    "succeeded",
    "failed",
]
Outcome: TypeAlias = str | Literal[
    "exited",
    "signaled",
    "oom_killed",
    "timed_out",
    "canceled",
    "not_started",
    "lost",
]
Pull: TypeAlias = str | Literal[
    "missing",
    "always",
    "never",
]
ReasonCode: TypeAlias = str | Literal[
    "queued",
    "pulling",
    "pull_failed",
    "unschedulable",
    "starting",
    "rebuilding",
    "start_failed",
    "stopped_by_user",
    "paused_by_user",
    "deleted_by_user",
    "expired",
    "paused_externally",
    "stopped_externally",
    "killed_externally",
    "removed_externally",
    "oom",
    "host_oom",
    "agent_crashed",
    "agent_unresponsive",
    "host_reboot",
    "engine_restart",
    "engine_unreachable",
    "preempted",
    "crash_loop",
    "adopted",
    "unknown",
    "memory_pressure",
    "pid_pressure",
    "disk_pressure",
    "cpu_starved",
    "health_check_failed",
    "main_failed",
    "network_lost",
]
Recover: TypeAlias = str | Literal[
    "auto",
    "manual",
]
Recovery: TypeAlias = str | Literal[
    "adopted",
    "unpaused",
    "started",
    "restored-backup",
    "recreated",
]
SnapshotState: TypeAlias = str | Literal[
    "ready",
    "missing",
]
State: TypeAlias = str | Literal[
    "pending",
    "running",
    "paused",
    "stopping",
    "stopped",
    "crashed",
    "quarantined",
    "failed",
    "missing",
    "unknown",
    "deleting",
    "deleted",
]
Storage: TypeAlias = str | Literal[
    "persistent",
    "ephemeral",
]
Stream: TypeAlias = str | Literal[
    "stdout",
    "stderr",
]
Verdict: TypeAlias = str | Literal[
    "planned",
    "same",
    "differs",
    "skipped",
    "not_compared",
]


@dataclass(frozen=True, kw_only=True)
class AgentHealth(Model):
    """AgentHealth is an agent's answer to a probe. Making it starts no process."""

    health: Health
    """Health is healthy or degraded."""
    version: str = ""
    boot: str = ""
    """Boot is new each time the agent starts, and a later one sorts after an earlier one."""
    started_at: datetime
    main: Command | None = None
    """Main is the main command, if there is one. Its result has no output."""
    pressure: list[Pressure] = field(default_factory=list)
    running: int = 0
    """Running counts commands that run, or whose descendants do, other than the main command and idle shells."""
    written_bytes: int = 0
    """Written counts bytes written by the sandbox. It only grows within a boot."""
    resources: Resources
    dropped_logs: int = 0
    """DroppedLogs counts log records that could not be written."""
    group_oom: bool = False
    """GroupOOM is true where an OOM kill takes the whole container, agent included."""


@dataclass(frozen=True, kw_only=True)
class CPUUse(Model):
    """CPUUse is the processor time used and withheld since the container started."""

    used_ms: int = 0
    throttled_ms: int = 0
    percent: float = 0.0
    """Percent is recent use, where 100 is one core."""
    limit: float = 0.0
    """Limit is in cores. Zero means none."""


@dataclass(frozen=True, kw_only=True)
class Call(Model):
    """A Call is one entry in a sandbox's history. It is recorded before it is forwarded."""

    seq: int = 0
    time: datetime
    request_id: str = ""
    run_id: str = ""
    caller: str = ""
    kind: CallKind
    route: str = ""
    """Route is the name of the route, and Path what was asked for, with its query."""
    path: str = ""
    summary: str = ""
    """Summary is the call in a line, such as a command's text."""
    command_id: str = ""
    state: CallState
    status: int = 0
    duration_ms: int = 0
    request: dict[str, Any] = field(default_factory=dict)
    """Request is the JSON body, if the route has one."""
    result: Result | None = None
    """Result is what became of the command that it started, with its output capped."""
    error: Error | None = None
    response: str = ""
    """Response is the start of any other JSON reply."""
    upload: Upload | None = None
    """Upload is the file, archive or input that it sent."""
    masked: bool = False
    """Masked is true if a secret was masked in the command's text, which therefore cannot be replayed."""


@dataclass(frozen=True, kw_only=True)
class CauseCount(Model):
    """A CauseCount is the number of sandboxes that have one fault and cause."""

    fault: Fault
    cause: Cause
    sandboxes: int = 0


@dataclass(frozen=True, kw_only=True)
class Check(Model):
    """A Check is one thing that a supervisor needs of its host."""

    name: str = ""
    status: CheckStatus
    message: str = ""
    hint: str = ""
    """Hint is the fix, unless the check passed."""


@dataclass(frozen=True, kw_only=True)
class Command(Model):
    """A Command is one that is running or ended recently."""

    id: str = ""
    state: CommandState
    command: str = ""
    """Text is the command as a person would type it, cut if it is long."""
    session: str = ""
    terminal: bool = False
    pid: int = 0
    started_at: datetime
    tag: str = ""
    invocation: Invocation | None = None
    """Invocation is set in a list that asks for it, for a command that is running."""
    result: Result | None = None
    """Result is set once it has ended. In a list it has no output."""
    killed: list[Process] = field(default_factory=list)
    """Killed lists, in the reply to a kill, the first 32 of the processes that it ended. KilledCount counts them
    all."""
    killed_count: int = 0


@dataclass(frozen=True, kw_only=True)
class Control(Model):
    """A Control is a text message on a command stream. Readers skip types that they do not know."""

    type: ControlType
    start: ExecRequest | None = None
    resize: WindowSize | None = None
    started: Command | None = None
    gap: Gap | None = None
    result: Result | None = None
    """Result has no output, since the frames carried it."""
    error: Error | None = None


@dataclass(frozen=True, kw_only=True)
class Diagnosis(Model):
    """A Diagnosis explains a sandbox's incidents."""

    sandbox: str = ""
    state: State
    summary: str = ""
    """Summary says how the sandbox is now."""
    fault: Fault | None = None
    """Fault and Cause are those of the sandbox's status."""
    cause: Cause | None = None
    findings: list[Finding] = field(default_factory=list)
    """Findings are newest first, but a stop, pause or delete that is nobody's fault comes after what went wrong,
    and for a deleted sandbox the finding that decided its fault is first. A sandbox with no incident has none."""
    samples: list[Sample] = field(default_factory=list)
    """Samples are from around the first finding."""
    warnings: list[str] = field(default_factory=list)
    """Warnings say where the record itself is incomplete."""


@dataclass(frozen=True, kw_only=True)
class DiskUse(Model):
    """DiskUse describes the file system that holds Path."""

    path: str = ""
    tmpfs: bool = False
    used_bytes: int = 0
    limit_bytes: int = 0
    inodes: int = 0
    inode_limit: int = 0


@dataclass(frozen=True, kw_only=True)
class Endpoints(Model):
    """Endpoints say where a sandbox is reached."""

    api: str = ""
    """API is the path, on the supervisor, of the sandbox's routes."""
    ip: str = ""
    """IP is its address on its network, if it has one."""


@dataclass(frozen=True, kw_only=True)
class Error(Model):
    """An Error names a failure's cause and the next step."""

    code: Code
    message: str = ""
    """Message is one sentence with the cause."""
    hint: str = ""
    """Hint is the next step, as a command where there is one."""
    step: Step | None = None
    """Step is the hint as data, where it is a call of this API."""


@dataclass(frozen=True, kw_only=True)
class Event(Model):
    """An Event is one entry in a sandbox's timeline. Its type decides which fields are set."""

    seq: int = 0
    """Seq grows with each event that a supervisor records."""
    time: datetime
    type: EventType
    sandbox: str = ""
    sandbox_id: str = ""
    run_id: str = ""
    request_id: str = ""
    message: str = ""
    who: str = ""
    """Who is the caller that asked for it, or 'supervisor', or 'outside'."""
    from_: State | None = None
    to: State | None = None
    health: Health | None = None
    reason: Reason | None = None
    exit: Exit | None = None
    recovered_via: Recovery | None = None
    operation: Operation | None = None
    pressure: Pressure | None = None
    network: NetworkEntry | None = None


@dataclass(frozen=True, kw_only=True)
class ExecRequest(Model):
    """An ExecRequest starts one command. It has either Argv or Script."""

    id: str = ""
    """ID names the command. A request that repeats an id gets the first one's result and runs nothing, or is
    refused if it differs from the first. Left out, it is made up."""
    argv: list[str] = field(default_factory=list)
    """Argv is the program and its arguments. No shell reads it."""
    script: str = ""
    """Script is shell text, for Session or else for a shell of its own."""
    session: str = ""
    """Session names the live shell that runs Script. It is made on first use, with this request's Cwd, Env and
    User, and merges both streams into stdout."""
    cwd: str = ""
    env: dict[str, str] = field(default_factory=dict)
    """Env is added to the image's environment."""
    empty_env: bool = False
    """EmptyEnv starts from no environment instead of the image's."""
    user: str = ""
    """User is NAME, UID, NAME:GROUP or UID:GID. The default is the sandbox's user."""
    login: bool = False
    """Login sets USER and LOGNAME to the user's name, and makes an empty or relative Cwd start in that user's home.
    It is not for a session."""
    tag: str = ""
    """Tag is a name to find the command by, of up to 256 bytes. Unlike an id, many commands may have it."""
    stdin: str = ""
    """Stdin is the command's input, in Encoding. With none, and no OpenStdin, it reads /dev/null."""
    open_stdin: bool = False
    """OpenStdin keeps stdin open for input that is sent later."""
    terminal: WindowSize | None = None
    """Terminal puts the command on a pty, which merges both streams into stdout."""
    merge_streams: bool = False
    """MergeStreams sends stderr to stdout, in the order written."""
    timeout_ms: int = 0
    """Timeout ends the command and all its descendants. Zero means none."""
    max_output_bytes: int = 0
    """MaxOutput caps the result's stdout and stderr together. Zero means DefaultMaxOutput."""
    encoding: Encoding | None = None
    """Encoding applies to Stdin and to the result's output."""
    no_record: bool = False
    """NoRecord keeps the command's text, input and output out of history and logs. They still show that it ran and
    how it ended, and its id still runs only once."""


@dataclass(frozen=True, kw_only=True)
class Exit(Model):
    """An Exit is what the engine saw of a container's end."""

    code: int = 0
    at: datetime | None = None
    signal: str = ""
    """Signal is one that the engine was asked to send just before."""
    oom: bool = False
    """OOM is true if the kernel killed for memory just before, not at some earlier time."""
    message: str = ""
    """Message is the engine's own account, if it gave one."""


@dataclass(frozen=True, kw_only=True)
class ExpectReply(Model):
    """An ExpectReply is what an ExpectRequest read."""

    output: str = ""
    """Output is what came before the match, or all that came if nothing matched."""
    pattern: int | None = None
    """Pattern is the index of the pattern that matched, or null."""
    match: str = ""
    next_offset: int = 0
    """NextOffset is where the next read goes on."""
    skipped_bytes: int = 0
    """Skipped counts bytes past Offset that were no longer kept."""
    result: Result | None = None
    """Result, with no output, is set once the command has ended and all is read."""


@dataclass(frozen=True, kw_only=True)
class ExportHeader(Model):
    """An ExportHeader is the first line of an exported history. Each later line is a Call."""

    bulkhead_history: int = 0
    exported_at: datetime
    spec: Spec
    interruptions: list[Interruption] = field(default_factory=list)
    """Interruptions are the times, oldest first, at which something other than its commands ended the sandbox's
    processes."""
    revisions: list[Revision] = field(default_factory=list)
    """Revisions are the images, limits and network rules that it has had, oldest first. Spec has only the
    latest."""


@dataclass(frozen=True, kw_only=True)
class FileDetails(Model):
    """FileDetails are the facts about a file that take more than one system call to find."""

    owner: str = ""
    """Owner and Group are names, or numbers where the sandbox has no name for them."""
    group: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    """Attributes are the extended attributes whose names start with 'user.', up to 16 KiB of them. Bytes that are
    not UTF-8 are given as in a file's name."""
    resolved_path: str = ""
    """ResolvedPath, ResolvedType and ResolvedMode describe the file that a link leads to in the end, if there is
    one."""
    resolved_type: FileType | None = None
    resolved_mode: str = ""


@dataclass(frozen=True, kw_only=True)
class FileEvent(Model):
    """A FileEvent is one change under a watched directory."""

    change: FileChange
    name: str = ""
    """Name is the path from the watched directory, which is itself '.'."""
    file: FileInfo | None = None
    """File is the file as it is when the event is read, if the watch has Details and the file is there."""


@dataclass(frozen=True, kw_only=True)
class FileInfo(Model):
    """A FileInfo describes a file in a sandbox. In its names and paths, each byte B that is not UTF-8 is the
    character U+10FE00+B. A [FileQuery] takes a path in that form too."""

    name: str = ""
    path: str = ""
    type: FileType
    size_bytes: int = 0
    mode: str = ""
    """Mode is the permission bits in octal, such as 0644."""
    uid: int = 0
    gid: int = 0
    modified_at: datetime
    link_target: str = ""
    details: FileDetails | None = None
    """Details is set if the query asked for it."""


@dataclass(frozen=True, kw_only=True)
class Finding(Model):
    """A Finding is one incident."""

    cause: Cause
    fault: Fault | None = None
    at: datetime
    summary: str = ""
    evidence: list[str] = field(default_factory=list)
    """Evidence is fact."""
    suspects: list[Suspect] = field(default_factory=list)
    """Suspects are inference, the likeliest first."""
    next: str = ""
    """Next is a command to run, which works from the sandbox's present state."""
    step: Step | None = None
    """Step is Next as data."""
    advice: str = ""
    """Advice says what Next does, and what else may help."""


@dataclass(frozen=True, kw_only=True)
class Gap(Model):
    """A Gap stands for output that was no longer kept when its reader came to it."""

    stream: Stream
    offset: int = 0
    bytes: int = 0


@dataclass(frozen=True, kw_only=True)
class Hit(Model):
    """A Hit is the evidence that a resource ran out while a command ran."""

    resource: Limit
    path: str = ""
    """Path names the file system, for a disk."""
    host: bool = False
    """Host is true if the host ran out, and not the sandbox: the OOM kill came with the sandbox under its limit, or
    the full disk holds little that the sandbox wrote."""
    unsure: bool = False
    """Unsure is true if the counters cannot tell which of the two ran out. It then counts as the sandbox."""


@dataclass(frozen=True, kw_only=True)
class Holder(Model):
    """A Holder is a command's share of a resource."""

    command_id: str = ""
    command: str = ""
    amount: int = 0
    """Amount is bytes of memory, processes and threads, or bytes written."""


@dataclass(frozen=True, kw_only=True)
class Image(Model):
    """An Image is what a commit made."""

    id: str = ""
    image: str = ""
    warnings: list[str] = field(default_factory=list)
    """Warnings name what the image lacks of the sandbox's files."""


@dataclass(frozen=True, kw_only=True)
class Incident(Model):
    """An Incident is two or more infrastructure faults, each within 30 seconds of the one before."""

    number: int = 0
    """Number starts at 1 in each report."""
    from_: datetime
    to: datetime
    sandboxes: int = 0
    """Sandboxes counts those that it struck, and Existing those of the report that existed at the time."""
    existing: int = 0
    causes: list[CauseCount] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Interruption(Model):
    """An Interruption is an end of a sandbox's processes that a replay cannot cause by repeating calls."""

    at: datetime
    reason: Reason


@dataclass(frozen=True, kw_only=True)
class Invocation(Model):
    """An Invocation is what a command's request gave. A command has none if that was more than 32 KiB, or is not to
    be recorded."""

    argv: list[str] = field(default_factory=list)
    script: str = ""
    cwd: str = ""
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Limits(Model):
    """Limits bound what a sandbox may use. It never gets swap."""

    memory_bytes: int = 0
    cpus: float = 0.0
    pids: int = 0
    disk_bytes: int = 0
    shm_bytes: int = 0
    """Shm is the size of /dev/shm, whose files count against the memory limit. The engines' default is 64 MiB. Only
    a create or a rebuild can set it."""


@dataclass(frozen=True, kw_only=True)
class LogGap(Model):
    """A LogGap measures what was lost. Where the size is not known, both fields are left out."""

    records: int = 0
    bytes: int = 0


@dataclass(frozen=True, kw_only=True)
class LogInfo(Model):
    """A LogInfo describes a log that a supervisor keeps."""

    name: LogName
    size_bytes: int = 0
    modified_at: datetime


@dataclass(frozen=True, kw_only=True)
class LogMatch(Model):
    """A LogMatch is a record that a search found."""

    time: datetime
    level: Level
    boot: str = ""
    """Boot and Seq order an agent's records across its three logs. Seq counts from 1 in each boot and skips no
    number, so a jump is a loss."""
    seq: int = 0
    log: LogName
    sandbox: str = ""
    run_id: str = ""
    request_id: str = ""
    command_id: str = ""
    msg: str = ""
    method: str = ""
    """A request, in access.log."""
    path: str = ""
    status: int = 0
    duration_ms: int = 0
    command: str = ""
    """A command's start or result, in command.log."""
    session: str = ""
    result: Result | None = None
    stream: Stream | None = None
    """Stream is set where Message is output of the main command or of the agent."""
    event: EventType | None = None
    """Event is set where the record belongs in the sandbox's timeline too."""
    pressure: Pressure | None = None
    who: str = ""
    """Who, From, To, Health and Reason are as in the [Event], in supervisor.log."""
    from_: State | None = None
    to: State | None = None
    health: Health | None = None
    reason: ReasonCode | None = None
    gap: LogGap | None = None
    """Gap is set on a record that stands for lost ones."""
    context: bool = False
    """Context is true for a record that is only near a match."""


@dataclass(frozen=True, kw_only=True)
class LogRecord(Model):
    """A LogRecord is one line of a log."""

    time: datetime
    level: Level
    boot: str = ""
    """Boot and Seq order an agent's records across its three logs. Seq counts from 1 in each boot and skips no
    number, so a jump is a loss."""
    seq: int = 0
    log: LogName
    sandbox: str = ""
    run_id: str = ""
    request_id: str = ""
    command_id: str = ""
    msg: str = ""
    method: str = ""
    """A request, in access.log."""
    path: str = ""
    status: int = 0
    duration_ms: int = 0
    command: str = ""
    """A command's start or result, in command.log."""
    session: str = ""
    result: Result | None = None
    stream: Stream | None = None
    """Stream is set where Message is output of the main command or of the agent."""
    event: EventType | None = None
    """Event is set where the record belongs in the sandbox's timeline too."""
    pressure: Pressure | None = None
    who: str = ""
    """Who, From, To, Health and Reason are as in the [Event], in supervisor.log."""
    from_: State | None = None
    to: State | None = None
    health: Health | None = None
    reason: ReasonCode | None = None
    gap: LogGap | None = None
    """Gap is set on a record that stands for lost ones."""


@dataclass(frozen=True, kw_only=True)
class Membership(Model):
    """A Membership names the pool that a sandbox was made for."""

    name: str = ""
    id: str = ""
    taken_at: datetime | None = None
    """TakenAt is left out until a caller has taken the sandbox."""
    take_id: str = ""
    """TakeID is the id of that caller's request, if it had one."""


@dataclass(frozen=True, kw_only=True)
class MemoryUse(Model):
    """MemoryUse is the sandbox's memory. A limit of zero means none."""

    used_bytes: int = 0
    """Used leaves out the file cache that the kernel can take back."""
    limit_bytes: int = 0
    oom_kills: int = 0


@dataclass(frozen=True, kw_only=True)
class Mount(Model):
    """A Mount shows a path of the host inside a sandbox."""

    source: str = ""
    target: str = ""
    read_only: bool = False


@dataclass(frozen=True, kw_only=True)
class Network(Model):
    """A Network is how a running sandbox's rules are applied."""

    mode: NetworkMode
    isolation: Isolation
    connections: int = 0
    """Connections counts those that are open."""


@dataclass(frozen=True, kw_only=True)
class NetworkEntry(Model):
    """A NetworkEntry adds up a sandbox's attempts at one destination that had one verdict."""

    destination: str = ""
    """Destination is HOST:PORT, or HOST for a lookup that failed. Once the log is full, it is OtherDestinations."""
    verdict: NetworkVerdict
    reason: str = ""
    """Reason is why the latest attempt failed."""
    rule: str = ""
    """Rule is the one to add, for a destination that was denied."""
    count: int = 0
    sent_bytes: int = 0
    received_bytes: int = 0
    duration_ms: int = 0
    """Duration is how long its connections were open, added up."""
    first: datetime
    last: datetime


@dataclass(frozen=True, kw_only=True)
class Operation(Model):
    """An Operation outlives its caller's connection and a restart of the supervisor."""

    id: str = ""
    kind: OperationKind
    sandbox: str = ""
    sandbox_id: str = ""
    request_id: str = ""
    state: OperationState
    progress: str = ""
    """Progress says what it is doing now."""
    warnings: list[str] = field(default_factory=list)
    error: Error | None = None
    created_at: datetime
    queue_wait_ms: int = 0
    duration_ms: int = 0
    """Duration is the time that it ran, after the queue."""


@dataclass(frozen=True, kw_only=True)
class Origin(Model):
    """An Origin is the snapshot that a sandbox was made from, or last reset to."""

    snapshot: str = ""
    """Snapshot is empty for a fork."""
    snapshot_id: str = ""
    sandbox: str = ""
    """Sandbox and SandboxID are those of the sandbox that the snapshot was taken from."""
    sandbox_id: str = ""
    snapshot_created_at: datetime
    image: str = ""
    """Image is the image that the first of its ancestors was made from. A report has it in place of the
    snapshot's."""


@dataclass(frozen=True, kw_only=True)
class PIDUse(Model):
    """PIDUse counts processes and threads. A limit of zero means none."""

    count: int = 0
    limit: int = 0
    refused_forks: int = 0


@dataclass(frozen=True, kw_only=True)
class PeakUse(Model):
    """PeakUse is the most that a sandbox was seen to use. A figure that was never measured is left out."""

    memory_bytes: int = 0
    pids: int = 0
    disk_bytes: int = 0
    """Disk is measured only under a disk limit."""
    cpu_percent: float = 0.0
    """CPUPercent is 100 for one core."""


@dataclass(frozen=True, kw_only=True)
class Pool(Model):
    """A Pool keeps sandboxes started, so that a caller gets one without waiting for a create."""

    name: str = ""
    id: str = ""
    """ID is never reused, though a name may be."""
    size: int = 0
    ready: int = 0
    """Ready counts the members that can be taken now, and Starting those that are being made."""
    starting: int = 0
    problem: Error | None = None
    """Problem says why the pool is not filling. It is cleared when a member has started."""
    failures: int = 0
    """Failures counts the creates that failed in a row, and RetryAt is when the next is tried."""
    retry_at: datetime | None = None
    spec: Spec
    """Spec has the environment's values masked."""
    warnings: list[str] = field(default_factory=list)
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class Pressure(Model):
    """A Pressure is a resource that is near its limit or at it."""

    resource: Limit
    path: str = ""
    """Path names the file system, for a disk."""
    percent: float = 0.0
    message: str = ""
    host: bool = False
    """Host and Unsure are as in [Hit], for a limit.hit event."""
    unsure: bool = False
    top: list[Process] = field(default_factory=list)
    """Top lists the processes that use most of it."""
    holders: list[Holder] = field(default_factory=list)
    """Holders lists the commands that use most of it, counting all their processes, the heaviest first."""


@dataclass(frozen=True, kw_only=True)
class Process(Model):
    """A Process is one process in a sandbox."""

    pid: int = 0
    ppid: int = 0
    uid: int = 0
    state: str = ""
    """State is the kernel's letter, such as R, S or Z."""
    args: str = ""
    threads: int = 0
    memory_bytes: int = 0
    cpu_ms: int = 0
    written_bytes: int = 0
    command_id: str = ""
    """CommandID and Command name the command that it descends from."""
    command: str = ""


@dataclass(frozen=True, kw_only=True)
class Reason(Model):
    """A Reason is a stable code and a sentence for people."""

    code: ReasonCode
    message: str = ""


@dataclass(frozen=True, kw_only=True)
class Replay(Model):
    """A Replay is the report of running a history again."""

    sandbox: str = ""
    """Sandbox is the fresh sandbox, which is left for inspection."""
    steps: list[ReplayStep] = field(default_factory=list)
    first_difference: ReplayStep | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class ReplayStep(Model):
    """A ReplayStep is one call of a replay."""

    seq: int = 0
    summary: str = ""
    verdict: Verdict
    detail: str = ""
    """Detail says what differs, or why the step could not be replayed."""


@dataclass(frozen=True, kw_only=True)
class Report(Model):
    """A Report says which failures among many sandboxes were the workload's, and which the infrastructure's."""

    generated_at: datetime
    totals: ReportTotals
    causes: list[CauseCount] = field(default_factory=list)
    """Causes has infrastructure faults first, and the commonest cause of each fault first."""
    incidents: list[Incident] = field(default_factory=list)
    """Incidents are oldest first."""
    images: list[ReportImage] = field(default_factory=list)
    """Images are the ten with the most faults."""
    commands: list[ReportCommand] = field(default_factory=list)
    """Commands are the ten to which most workload faults are put down."""
    limits: list[ReportLimit] = field(default_factory=list)
    """Limits has an entry for each resource that was measured or ran out."""
    sandboxes: list[ReportRow] = field(default_factory=list)
    """Sandboxes are oldest first."""
    warnings: list[str] = field(default_factory=list)
    """Warnings say where the record itself is incomplete."""


@dataclass(frozen=True, kw_only=True)
class ReportCommand(Model):
    """A ReportCommand sums up the workload faults that are put down to one command's text."""

    command: str = ""
    sandboxes: int = 0
    causes: list[CauseCount] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class ReportImage(Model):
    """A ReportImage sums up the sandboxes of one image."""

    image: str = ""
    totals: ReportTotals
    causes: list[CauseCount] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class ReportLimit(Model):
    """A ReportLimit compares the peak use of a resource with its limits. Amounts are bytes, or processes and
    threads."""

    resource: Limit
    measured: int = 0
    """Measured counts the sandboxes that never ran out. Median, P99 and Peak are of their peaks."""
    median: int = 0
    p99: int = 0
    peak: int = 0
    enough: int = 0
    """Enough is a limit that would have done for all of those: Peak and a quarter more, rounded up."""
    ran_out: int = 0
    """RanOut counts the sandboxes that reached their limit, whose need is therefore not known."""
    ran_out_at: int = 0
    """RanOutAt is the highest limit that one of those had at its end."""


@dataclass(frozen=True, kw_only=True)
class ReportRow(Model):
    """A ReportRow is one sandbox in a report."""

    name: str = ""
    id: str = ""
    image: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    state: State
    fault: Fault
    """Fault and Cause are those of its status. Cause, At and Summary are left out where the fault is none."""
    cause: Cause | None = None
    at: datetime | None = None
    summary: str = ""
    command: str = ""
    """Command is the first suspect of a workload fault, or a command that an infrastructure fault cut off."""
    incident: int = 0
    """Incident is the number of the incident that its fault belongs to, if any."""
    created_at: datetime
    deleted_at: datetime | None = None
    limits: Limits
    """Limits are the last that it had."""
    peak: PeakUse
    limits_hit: list[Limit] = field(default_factory=list)
    """LimitsHit is what it ran out of at any time, whatever its fault."""


@dataclass(frozen=True, kw_only=True)
class ReportTotals(Model):
    """ReportTotals count sandboxes by their fault."""

    sandboxes: int = 0
    none: int = 0
    workload: int = 0
    infrastructure: int = 0


@dataclass(frozen=True, kw_only=True)
class Resources(Model):
    """Resources are a sandbox's figures at one moment. A figure that cannot be read is null, and Unavailable says
    why."""

    time: datetime
    memory: MemoryUse | None = None
    pids: PIDUse | None = None
    cpu: CPUUse | None = None
    disks: list[DiskUse] = field(default_factory=list)
    stalls: Stalls | None = None
    network_bytes: int = 0
    """Network counts bytes in and out since the container started."""
    unavailable: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Result(ResultBase):
    """A Result is what became of a command. A command that ran and failed is a result, not an error."""

    id: str = ""
    outcome: Outcome
    fault: Fault | None = None
    """Fault says who is to blame, by counters and events. The exit code and the output have no part in it."""
    sandbox_stopped: bool = False
    """SandboxStopped is true if the command was canceled because its sandbox was stopping."""
    error: Error | None = None
    """Error says why a command was not started."""
    exit_code: int | None = None
    """ExitCode is 128+N after signal N, and null when the outcome has none."""
    signal: str | None = None
    """Signal is the name of the signal that ended it, such as SIGKILL."""
    stdout: str = ""
    """Stdout and Stderr are always the first bytes of each stream."""
    stderr: str = ""
    stdout_tail: str = ""
    """StdoutTail and StderrTail are the last bytes of a stream that was cut."""
    stderr_tail: str = ""
    stdout_bytes: int = 0
    """StdoutBytes and StderrBytes count all that was written."""
    stderr_bytes: int = 0
    truncated: bool = False
    """Truncated is true only if a byte was dropped. It never means failure."""
    encoding: Encoding | None = None
    """Encoding is that of the four output fields. It is left out for text."""
    limits_hit: list[Limit] = field(default_factory=list)
    """LimitsHit is what the sandbox ran out of meanwhile, even if the command exited 0."""
    hits: list[Hit] = field(default_factory=list)
    """Hits has the evidence for LimitsHit, and for a kill by the host's OOM killer, which is no limit of the
    sandbox."""
    network_failure: NetworkVerdict | None = None
    """NetworkFailure is denied or supervisor_away if the command failed, and the sandbox was kept from the network
    for that reason meanwhile."""
    message: str = ""
    """Message is one plain sentence, if anything went wrong."""
    duration_ms: int = 0
    usage: Usage
    session: SessionReport | None = None
    """Session is set for a command that ran in one."""


@dataclass(frozen=True, kw_only=True)
class Revision(Model):
    """A Revision holds the settings of a sandbox that can change, as they were from one time on."""

    at: datetime
    operation: str = ""
    """Operation is the id of the rebuild or reset that made its container, if one did."""
    image: str = ""
    image_id: str = ""
    """ImageID is the engine's id of that image, and ImageDigest the name by which a registry serves exactly it.
    Each is left out where the engine does not say."""
    image_digest: str = ""
    from_: str = ""
    """From is the id of the snapshot that Image belongs to, if there is one."""
    limits: Limits | None = None
    allow: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Sample(Model):
    """A Sample is a sandbox's use at one moment. A limit of zero means none."""

    time: datetime
    sandbox: str = ""
    memory_bytes: int = 0
    memory_limit_bytes: int = 0
    pids: int = 0
    pid_limit: int = 0
    disk_bytes: int = 0
    disk_limit_bytes: int = 0
    cpu_percent: float = 0.0
    """CPUPercent is recent use, where 100 is one core."""
    oom_kills: int = 0
    refused_forks: int = 0


@dataclass(frozen=True, kw_only=True)
class Sandbox(Model):
    """A Sandbox is a sandbox's status. Reading it changes nothing."""

    name: str = ""
    id: str = ""
    """ID is never reused, though a name may be. A route takes it in place of the name."""
    run_id: str = ""
    """RunID covers the sandbox's life, in its history, logs and events."""
    state: State
    state_reason: Reason | None = None
    """StateReason also says why a running sandbox is not healthy."""
    health: Health | None = None
    fault: Fault | None = None
    """Fault is the worst of its whole life so far, and Cause says why, unless the fault is none."""
    cause: Cause | None = None
    hint: str = ""
    """Hint is a command that works from this state."""
    step: Step | None = None
    """Step is the hint as data."""
    recovered_via: Recovery | None = None
    restarts: int = 0
    container: str = ""
    """Container is the engine's name for it."""
    main: Command | None = None
    image: str = ""
    storage: Storage
    resources: SandboxResources
    endpoints: Endpoints
    network: Network | None = None
    """Network is set while a sandbox with network rules runs."""
    spec: Spec
    """Spec has the defaults filled in and the environment's values masked."""
    origin: Origin | None = None
    """Origin is set if it was made from a snapshot, or reset to one."""
    workdir: str = ""
    """WorkDir is where its commands start, if the engine says."""
    pool: Membership | None = None
    """Pool is set if it was made for a pool. CreatedAt is then when it was taken."""
    image_entrypoint: list[str] = field(default_factory=list)
    """ImageEntrypoint is the entrypoint that the agent took the place of."""
    not_run: list[str] = field(default_factory=list)
    """NotRun is the image's ENTRYPOINT and CMD, if the sandbox was made without ImageCommand and the engine tells
    them."""
    agent_version: str = ""
    warnings: list[str] = field(default_factory=list)
    created_at: datetime
    changed_at: datetime
    """ChangedAt is when it entered its state."""
    expires_at: datetime | None = None
    """ExpiresAt is when the first of its TTL and timeouts runs out."""


@dataclass(frozen=True, kw_only=True)
class SandboxResources(Model):
    """SandboxResources are a sandbox's limits and its latest use."""

    memory_bytes: int = 0
    cpus: float = 0.0
    pids: int = 0
    disk_bytes: int = 0
    shm_bytes: int = 0
    """Shm is the size of /dev/shm, whose files count against the memory limit. The engines' default is 64 MiB. Only
    a create or a rebuild can set it."""
    disk_enforcement: DiskEnforcement | None = None
    """DiskEnforcement says how the disk limit is enforced, if there is one."""
    disk_used_bytes: int = 0
    """DiskUsed is the latest measure against a soft limit."""
    use: Resources | None = None
    """Use is from the latest probe."""


@dataclass(frozen=True, kw_only=True)
class Session(Model):
    """A Session is a named, live shell."""

    name: str = ""
    shell: str = ""
    """Shell is the path of the program."""
    pid: int = 0
    """PID is left out while the shell has ended and no command has replaced it."""
    user: str = ""
    cwd: str = ""
    created_at: datetime
    no_terminal: bool = False
    """NoTerminal is true if its commands have pipes instead of a terminal."""
    command_id: str = ""
    """CommandID names the command that it is running, if any."""
    notice: str = ""
    """Notice says what a user might not expect, such as that the shell is not bash."""
    startup_output: str = ""
    """StartupOutput is what the startup files printed. Only the reply to creation has it."""


@dataclass(frozen=True, kw_only=True)
class SessionDefaults(Model):
    """SessionDefaults hold for every session of a sandbox, also those that are made on first use."""

    startup_files: list[str] = field(default_factory=list)
    """StartupFiles are sourced in order, before a session's own. In a [Spec], no files means the supervisor's
    default, and one empty name means none."""
    no_terminal: bool | None = None
    """NoTerminal is for the sessions whose request leaves it out. In a [Spec], left out means the supervisor's
    default."""


@dataclass(frozen=True, kw_only=True)
class SessionReport(Model):
    """A SessionReport says what became of the shell that a command ran in."""

    name: str = ""
    fresh: bool = False
    """Fresh is true if the shell was started for this command."""
    ended: bool = False
    """Ended is true if the shell ended with this command. The next gets a fresh one."""
    syntax_error: bool = False
    """SyntaxError is true if the shell could not parse the command."""
    notice: str = ""
    """Notice says in a sentence what a person should know of the above."""


@dataclass(frozen=True, kw_only=True)
class Snapshot(Model):
    """A Snapshot is all of a sandbox's files at one instant, with its settings. It holds no process, and nothing of
    a host mount or a tmpfs."""

    name: str = ""
    """Name is empty for the snapshot that a fork took, and for a removed one that is still in use. Such a snapshot
    goes with its last user."""
    id: str = ""
    """ID is never reused, though a name may be. It is taken wherever the name is."""
    state: SnapshotState
    sandbox: str = ""
    """Sandbox and SandboxID are those of the sandbox that it was taken from."""
    sandbox_id: str = ""
    created_at: datetime
    image: str = ""
    """Image is the engine's name for the image that holds its files."""
    size_bytes: int = 0
    """Size counts what it adds to the image of the sandbox that it was taken from."""
    users: list[str] = field(default_factory=list)
    """Users are the names of the sandboxes that were made from it or reset to it."""
    spec: Spec
    """Spec has the settings that a sandbox made from it starts with, and the environment's values masked."""
    warnings: list[str] = field(default_factory=list)
    """Warnings name what it lacks of the sandbox's files and settings."""


@dataclass(frozen=True, kw_only=True)
class Spec(Model):
    """A Spec is what a sandbox is made from. A zero limit takes the supervisor's default."""

    name: str = ""
    image: str = ""
    from_: str = ""
    """From is the name or id of a snapshot to start from, in place of an image. Each other field that is set
    overrides the snapshot's setting, and Env and Labels are added to its own. A status shows the id."""
    command: list[str] = field(default_factory=list)
    """Command is the main command, run each time the sandbox starts."""
    limits: Limits | None = None
    tmpfs: list[Tmpfs] = field(default_factory=list)
    mounts: list[Mount] = field(default_factory=list)
    network: str = ""
    user: str = ""
    env: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    storage: Storage | None = None
    recover: Recover | None = None
    pull: Pull | None = None
    ttl_ms: int = 0
    """TTL ends the sandbox this long after it was created or last started by request."""
    idle_timeout_ms: int = 0
    """IdleTimeout ends it after this long with no call and no running command."""
    on_expiry: OnExpiry | None = None
    delete_after_ms: int = 0
    """DeleteAfter deletes the sandbox once it has been stopped for this long."""
    orphan_timeout_ms: int = 0
    """OrphanTimeout ends it after this long with no call, even if commands run. A client that waits for a command
    keeps a call open, so this ends a sandbox whose client has died."""
    wait_healthy: bool = False
    """WaitHealthy makes a create, start or rebuild succeed only once the health command has."""
    health_command: str = ""
    """HealthCommand is shell text that must succeed for the sandbox to be healthy."""
    sessions: SessionDefaults | None = None
    """Sessions holds for every session of the sandbox."""
    workspace: str = ""
    """Workspace is the directory that is kept: an absolute path, or 'workdir' for the image's WORKDIR, which is
    replaced by its path once the image is known. It starts with the image's files. The default is /workspace."""
    image_command: bool = False
    """ImageCommand makes the image's ENTRYPOINT and CMD the main command; Command then replaces the CMD. The
    image's HEALTHCHECK is the health command, unless one is given."""
    cpu_env: bool = False
    """CPUEnv sets the variables from which nproc, build tools and numeric libraries take their number of workers to
    the CPU limit, rounded up."""
    replay_of: str = ""
    """ReplayOf names the sandbox whose history this one repeats. Such a sandbox is in no report."""
    allow: list[str] | None = None
    """Allow holds the network rules, and implies the network 'none'. An empty list allows nothing, and names each
    refusal. A rule is HOST or *.DOMAIN, for ports 80 and 443; a CIDR, or * for every public address, for all ports;
    any of those with :PORT; HOST:PORT=ADDR:PORT; or HOST:PORT=sandbox/NAME:PORT."""
    runtime: str = ""
    """Runtime names the engine's container runtime to run it with, such as gVisor's 'runsc'. On Kubernetes it is a
    RuntimeClass. The default is the engine's own."""


@dataclass(frozen=True, kw_only=True)
class Stalls(Model):
    """Stalls is the kernel's pressure stall information: the percentage of the last ten seconds in which some
    process waited for each resource."""

    cpu: float = 0.0
    memory: float = 0.0
    io: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Step(Model):
    """A Step is a hint as data, for a program that takes the step or words it in its own way. Only the fields that
    its action needs are set."""

    action: Action
    sandbox: str = ""
    """Sandbox is a name, or the id of a deleted sandbox."""
    id: str = ""
    """ID names the command or the operation."""
    path: str = ""
    """Path is the directory to list, the file to remove, or the file to write a backup to."""
    limits: Limits | None = None
    """Limits are those to change."""
    keep: list[str] = field(default_factory=list)
    """Keep and Force are as in [RebuildRequest]."""
    force: bool = False
    allow: list[str] = field(default_factory=list)
    """Allow is all the network rules that the sandbox is to have."""
    since: datetime | None = None
    """Since and Until bound what is listed or searched."""
    until: datetime | None = None
    logs: list[str] = field(default_factory=list)
    """Logs, Keywords, Filters and Last are as in [LogQuery]."""
    keywords: list[str] = field(default_factory=list)
    filters: list[str] = field(default_factory=list)
    last: int = 0
    note: str = ""
    """Note says what the step does or costs, as a clause that names no command."""
    then: Step | None = None
    """Then is a step to take once this one has worked."""


@dataclass(frozen=True, kw_only=True)
class SupervisorHealth(Model):
    """SupervisorHealth is a supervisor's answer to a probe."""

    health: Health
    """Health is degraded while the engine cannot be asked or recording fails."""
    problems: list[str] = field(default_factory=list)
    version: str = ""
    driver: str = ""
    namespace: str = ""


@dataclass(frozen=True, kw_only=True)
class Suspect(Model):
    """A Suspect is a command that may have caused an incident."""

    id: str = ""
    """ID is the command's, or the request's for an upload."""
    command: str = ""
    why: str = ""


@dataclass(frozen=True, kw_only=True)
class Tmpfs(Model):
    """A Tmpfs is a file system in memory. What it holds counts against the memory limit."""

    path: str = ""
    size_bytes: int = 0


@dataclass(frozen=True, kw_only=True)
class Unsaved(Model):
    """Unsaved describes the files that were made, changed or removed under the directory that commands start in,
    and that lie outside the workspace. No backup has them, and a rebuild drops them."""

    directory: str = ""
    """Dir is where commands start. It is empty if nothing would be left out."""
    count: int = 0
    """Count is zero beside a Dir if the files could not be examined."""
    examples: list[str] = field(default_factory=list)
    """Examples are the first few, relative to Dir. One that ends in '/' is a directory that lost an entry or is
    new."""
    message: str = ""
    """Message says all this as a clause."""


@dataclass(frozen=True, kw_only=True)
class Upload(Model):
    """An Upload is data that a call sent into a sandbox."""

    size_bytes: int = 0
    kept: bool = False
    """Kept is false if it was too large to keep for replay."""
    data: str = ""
    """Data is set only in an export."""


@dataclass(frozen=True, kw_only=True)
class Usage(Model):
    """Usage is what a command and its descendants measurably used."""

    cpu_ms: int = 0
    peak_memory_bytes: int = 0
    peak_processes: int = 0
    written_bytes: int = 0


@dataclass(frozen=True, kw_only=True)
class Watch(Model):
    """A Watch collects the changes in a directory until they are read. It ends when its sandbox stops."""

    id: str = ""
    path: str = ""
    """Path is the directory's absolute path."""


@dataclass(frozen=True, kw_only=True)
class WindowSize(Model):
    """A WindowSize is the size of a terminal in characters."""

    rows: int = 0
    cols: int = 0
