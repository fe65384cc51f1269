# Generated from openapi.yaml by `make generate`. DO NOT EDIT.
"""A class for each error code. A code from a later release is a plain BulkheadError."""

from ._error import BulkheadError, CommandFailed, NotFound

__all__ = [
    "AgentStopping",
    "AgentUnreachable",
    "AgentUnusable",
    "BackupFailed",
    "BadAgentReply",
    "BadArchive",
    "BulkheadError",
    "Busy",
    "CommandConflict",
    "CommandEnded",
    "CommandFailed",
    "CommandNotFound",
    "CwdNotFound",
    "DeadlineExceeded",
    "DiskFull",
    "EngineUnreachable",
    "FileExists",
    "FileNotFound",
    "Forbidden",
    "ImageNotFound",
    "Internal",
    "Interrupted",
    "InvalidRequest",
    "IsDirectory",
    "LogNotFound",
    "NotDirectory",
    "NotEmpty",
    "NotExecutable",
    "NotFound",
    "OperationNotFound",
    "OutOfDescriptors",
    "OutOfMemory",
    "PermissionDenied",
    "PidLimit",
    "PoolExists",
    "PoolNotFound",
    "PortUnreachable",
    "ProgramNotFound",
    "PullFailed",
    "ReadOnly",
    "RouteNotFound",
    "SandboxExists",
    "SandboxMissing",
    "SandboxNotFound",
    "SandboxNotRunning",
    "SandboxPaused",
    "SessionExists",
    "SessionNotFound",
    "ShellNotFound",
    "SnapshotExists",
    "SnapshotMissing",
    "SnapshotNotFound",
    "SpecialFile",
    "StartFailed",
    "StdinClosed",
    "StoreUnavailable",
    "Superseded",
    "TooLarge",
    "Unauthorized",
    "Unreachable",
    "Unsupported",
    "UserNotFound",
    "WatchNotFound",
]


class InvalidRequest(BulkheadError):
    code = "invalid_request"


class Unauthorized(BulkheadError):
    code = "unauthorized"


class Forbidden(BulkheadError):
    code = "forbidden"


class RouteNotFound(NotFound):
    code = "route_not_found"


class TooLarge(BulkheadError):
    code = "too_large"


class Busy(BulkheadError):
    code = "busy"


class Unsupported(BulkheadError):
    code = "unsupported"


class DeadlineExceeded(BulkheadError):
    code = "deadline_exceeded"


class Internal(BulkheadError):
    code = "internal"


class Unreachable(BulkheadError, ConnectionError):
    code = "unreachable"


class ProgramNotFound(NotFound):
    code = "program_not_found"


class NotExecutable(BulkheadError):
    code = "not_executable"


class CwdNotFound(NotFound):
    code = "cwd_not_found"


class UserNotFound(NotFound):
    code = "user_not_found"


class ShellNotFound(NotFound):
    code = "shell_not_found"


class PidLimit(BulkheadError):
    code = "pid_limit"


class OutOfMemory(BulkheadError):
    code = "out_of_memory"


class OutOfDescriptors(BulkheadError):
    code = "out_of_descriptors"


class DiskFull(BulkheadError):
    code = "disk_full"


class CommandNotFound(NotFound):
    code = "command_not_found"


class CommandConflict(BulkheadError):
    code = "command_conflict"


class CommandEnded(BulkheadError):
    code = "command_ended"


class StdinClosed(BulkheadError):
    code = "stdin_closed"


class SessionNotFound(NotFound):
    code = "session_not_found"


class SessionExists(BulkheadError):
    code = "session_exists"


class FileNotFound(NotFound, FileNotFoundError):
    code = "file_not_found"


class FileExists(BulkheadError, FileExistsError):
    code = "file_exists"


class WatchNotFound(NotFound):
    code = "watch_not_found"


class IsDirectory(BulkheadError, IsADirectoryError):
    code = "is_directory"


class NotDirectory(BulkheadError, NotADirectoryError):
    code = "not_directory"


class NotEmpty(BulkheadError):
    code = "not_empty"


class SpecialFile(BulkheadError):
    code = "special_file"


class PermissionDenied(BulkheadError, PermissionError):
    code = "permission_denied"


class ReadOnly(BulkheadError, PermissionError):
    code = "read_only"


class BadArchive(BulkheadError):
    code = "bad_archive"


class PortUnreachable(BulkheadError):
    code = "port_unreachable"


class AgentStopping(BulkheadError):
    code = "agent_stopping"


class SandboxNotFound(NotFound):
    code = "sandbox_not_found"


class SandboxExists(BulkheadError):
    code = "sandbox_exists"


class SandboxNotRunning(BulkheadError):
    code = "sandbox_not_running"


class SandboxPaused(BulkheadError):
    code = "sandbox_paused"


class SandboxMissing(BulkheadError):
    code = "sandbox_missing"


class OperationNotFound(NotFound):
    code = "operation_not_found"


class Superseded(BulkheadError):
    code = "superseded"


class Interrupted(BulkheadError):
    code = "interrupted"


class EngineUnreachable(BulkheadError):
    code = "engine_unreachable"


class ImageNotFound(NotFound):
    code = "image_not_found"


class PullFailed(BulkheadError):
    code = "pull_failed"


class StartFailed(BulkheadError):
    code = "start_failed"


class BackupFailed(BulkheadError):
    code = "backup_failed"


class AgentUnusable(BulkheadError):
    code = "agent_unusable"


class AgentUnreachable(BulkheadError):
    code = "agent_unreachable"


class BadAgentReply(BulkheadError):
    code = "bad_agent_reply"


class LogNotFound(NotFound):
    code = "log_not_found"


class StoreUnavailable(BulkheadError):
    code = "store_unavailable"


class SnapshotNotFound(NotFound):
    code = "snapshot_not_found"


class SnapshotExists(BulkheadError):
    code = "snapshot_exists"


class SnapshotMissing(BulkheadError):
    code = "snapshot_missing"


class PoolNotFound(NotFound):
    code = "pool_not_found"


class PoolExists(BulkheadError):
    code = "pool_exists"
