"""What the adapters share: an episode that was cut from outside ends in an error, never in a score."""

from __future__ import annotations

from . import models
from .errors import BulkheadError

# Failures that a command or a file call brings on itself, and that the model can act on.
_OWN_DOING = frozenset(
    [
        "cwd_not_found",
        "disk_full",
        "file_not_found",
        "invalid_request",
        "is_directory",
        "not_directory",
        "out_of_descriptors",
        "out_of_memory",
        "permission_denied",
        "pid_limit",
        "read_only",
        "special_file",
        "too_large",
        "user_not_found",
    ]
)
# Failures of a sandbox that is down or jammed. Its status says whose fault that is.
_DOWN = frozenset({"agent_stopping", "agent_unreachable", "bad_agent_reply", "busy", "sandbox_not_running", "sandbox_paused"})
_BY_REQUEST = frozenset({"stopped_by_user", "paused_by_user", "deleted_by_user"})
_MIB = 1 << 20

VERDICT_PAUSES = (0.05, 0.1, 0.2, 0.5, 1, 2, 4, 8, 0)
"""The seconds between looks at a status that `awaits_verdict`. Together they outlast an agent's grace period."""


class InfrastructureFault(RuntimeError):
    """An episode was cut from outside, so its score would say nothing about the model."""

    def __init__(self, sandbox: str, cause: str) -> None:
        super().__init__(sandbox, cause)
        self.sandbox = sandbox
        self.cause = cause

    def __str__(self) -> str:
        return f"infrastructure fault in {self.sandbox}: {self.cause}\nhint: bulkhead diagnose {self.sandbox}"


def fault_of(status: models.Sandbox, ending: models.Result | BulkheadError | None = None) -> InfrastructureFault | None:
    """Judges a sandbox by its status just after a call, and by how that call ended.

    The status is needed even after a success: a sandbox that was killed between two calls has recovered by the
    second, without its processes. A stop or a removal by request has no fault, but it cuts the episode too.
    """
    if status.fault == "infrastructure":
        return InfrastructureFault(status.name, str(status.cause))
    if status.state_reason and _is_down_by_request(status):
        return InfrastructureFault(status.name, status.state_reason.code)
    if isinstance(ending, BulkheadError):
        if ending.code not in _OWN_DOING and not (ending.code in _DOWN and status.fault == "workload"):
            return InfrastructureFault(status.name, ending.message)
    elif ending is not None and (awaits_verdict(status, ending) or (ending.fault == "infrastructure" and not _was_cut(ending))):
        return InfrastructureFault(status.name, ending.message or ending.outcome)
    return None


def awaits_verdict(status: models.Sandbox, ending: models.Result | BulkheadError | None) -> bool:
    """Reports whether a sandbox ended under a command, and its status does not yet say why.

    The result blames the infrastructure even if a command ended the agent. The status tells, once the container is down.
    """
    if not isinstance(ending, models.Result) or not _was_cut(ending) or ending.fault == "workload":
        return False
    return status.fault != "infrastructure" and status.cause != "agent_crashed" and not _is_down_by_request(status)


def _was_cut(result: models.Result) -> bool:
    return result.outcome == "lost" or bool(result.sandbox_stopped)


def _is_down_by_request(status: models.Sandbox) -> bool:
    return status.state_reason is not None and status.state_reason.code in _BY_REQUEST


def output_cap(status: models.Sandbox, wanted: int) -> int:
    """Lowers a cap on a command's output to the most that the sandbox's agent accepts."""
    limit = status.resources.memory_bytes or 1024 * _MIB
    allowed = min(limit // 8, (limit - 16 * _MIB) // 4)
    return min(wanted, max(allowed - allowed % _MIB, 2 * _MIB), 128 * _MIB)
