"""The behaviour of the Inspect provider. It does not import Inspect, so it is checked and tested without it."""

from __future__ import annotations

import errno
import os
import posixpath
import shlex
from collections.abc import Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass

from . import AsyncClient
from ._compose.project import Launcher, Member, Project
from ._compose.source import Source
from ._episode import output_cap
from .errors import BulkheadError, SandboxNotFound

_PREFIX = "inspect"
_TASK_LABEL = f"{_PREFIX}.task"
_KEPT_FOR = "24h"
_NOT_EXECUTED = 126
_UNITS = ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB"), (1, "bytes"))
_ERRNOS = {
    "file_not_found": errno.ENOENT,
    "not_directory": errno.ENOENT,
    "is_directory": errno.EISDIR,
    "permission_denied": errno.EACCES,
    "read_only": errno.EACCES,
}


class Unavailable(Exception):
    """The sandbox cannot serve a call because of what ran in it. The model is told, and the sample goes on."""


class OverLimit(Exception):
    """A command's output or a file is larger than its limit."""

    def __init__(self, limit: int, output: str | None) -> None:
        unit, name = next((unit, name) for unit, name in _UNITS if limit % unit == 0)
        self.limit_text = f"{limit // unit} {name}"
        self.output = output
        super().__init__(f"more than {self.limit_text}")


class CommandTimeout(TimeoutError):
    """A command ran out of time. Inspect shows the model its `truncated_output`."""

    def __init__(self, message: str, truncated_output: str) -> None:
        super().__init__(message)
        self.truncated_output = truncated_output


@dataclass(frozen=True)
class Completed:
    returncode: int
    stdout: str
    stderr: str


class SampleSandbox:
    """One sandbox of a sample, with the results and exceptions that Inspect expects."""

    def __init__(self, project: Project, member: Member) -> None:
        self.project = project
        self.name = member.box.name
        self._member = member

    async def exec(
        self,
        cmd: list[str],
        *,
        limit: int,
        stdin: str | bytes | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        timeout: float | None = None,
    ) -> Completed:
        """Runs a command, each of whose streams may have `limit` bytes."""
        if any("\0" in word for word in cmd):
            raise ValueError("embedded null byte")  # Inspect knows these words, and lets the model try again.
        cap = output_cap(self._member.status, 2 * limit)
        work = self._member.box.exec(
            cmd, stdin=stdin, cwd=self._path(cwd or ""), env=env, user=user, timeout=timeout, max_output=cap
        )
        try:
            result = await self.project.call(self._member, work)
        except BulkheadError as error:
            if error.code in ("invalid_request", "too_large"):
                return Completed(_NOT_EXECUTED, "", error.message)
            raise Unavailable(error.message) from error
        output = result.stdout + result.stderr
        if result.outcome == "timed_out":
            raise CommandTimeout(f"Command timed out after {timeout} seconds", output)
        if result.error is not None and result.error.code in ("not_executable", "permission_denied"):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), cmd[0])
        if result.truncated or max(result.stdout_bytes, result.stderr_bytes) > limit:
            raise OverLimit(min(limit, cap), output)
        stderr = result.stderr
        if result.outcome not in ("exited", "signaled"):
            stderr += f"{result.message}\n"
        return Completed(result.exit_status, result.stdout, stderr)

    async def write_file(self, file: str, contents: str | bytes) -> None:
        try:
            await self.project.call(self._member, self._member.box.files.write(self._path(file), contents))
        except BulkheadError as error:
            raise _file_error(error, file) from error

    async def read_file(self, file: str, *, limit: int) -> bytes:
        try:
            content = await self.project.call(self._member, self._read_past(self._path(file), limit))
        except BulkheadError as error:
            raise _file_error(error, file) from error
        if len(content) > limit:
            raise OverLimit(limit, None)
        return bytes(content)

    def shell_command(self, user: str | None) -> str:
        return shlex.join(["bulkhead", "shell", self.name, *(["--user", user] if user else [])])

    async def _read_past(self, path: str, limit: int) -> bytearray:
        content = bytearray()
        async with aclosing(self._member.box.files.stream(path)) as chunks:
            async for chunk in chunks:
                content += chunk
                if len(content) > limit:
                    break
        return content

    def _path(self, path: str) -> str:
        return posixpath.join(self._member.service.working_dir or self._member.status.workdir or ".", path)


def _file_error(error: BulkheadError, file: str) -> Exception:
    number = _ERRNOS.get(error.code)
    return Unavailable(error.message) if number is None else OSError(number, os.strerror(number), file)


class Run:
    """The sandboxes of all the samples in one run of Inspect."""

    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._launcher = Launcher(client)
        self._projects: list[Project] = []

    @property
    def has_samples(self) -> bool:
        return bool(self._projects)

    async def prepare(self, source: Source) -> None:
        """Refuses a configuration or an unreachable supervisor before any sample starts, and builds the images."""
        services = source.services({})
        await self._client.health()
        for service in services:
            await self._launcher.image(service)

    async def start_sample(
        self, source: Source, metadata: Mapping[str, object], identity: Mapping[str, object]
    ) -> dict[str, SampleSandbox]:
        """Returns a sandbox for each service, the default first. Each entry of `identity` becomes a label."""
        labels = {f"{_PREFIX}.{key}": str(value) for key, value in identity.items() if value is not None}
        services = source.services(metadata_variables(source, metadata))
        project = await self._launcher.start(services, _PREFIX, labels)
        self._projects.append(project)
        return {name: SampleSandbox(project, member) for name, member in project.members.items()}

    async def end_sample(self, project: Project, *, interrupted: bool) -> None:
        """Removes a sample's sandboxes. It raises a fault that a tool swallowed, or that came after the last call."""
        try:
            if not interrupted:
                await project.check()
        finally:
            await project.remove()
            self._projects.remove(project)

    async def close(self, *, keep: bool) -> list[str]:
        """Removes the sandboxes that are left, or keeps them for a day and returns their names."""
        kept = [member.box for project in self._projects for member in project.members.values()] if keep else []
        for box in kept:
            box.disown()
            with suppress(SandboxNotFound):
                await box.extend(_KEPT_FOR)
        await self._client.close()
        return [box.name for box in kept]


def metadata_variables(source: Source, metadata: Mapping[str, object]) -> dict[str, str]:
    """Returns the sample's metadata as SAMPLE_METADATA_KEY variables, as far as the configuration mentions them."""
    named = {f"SAMPLE_METADATA_{key.replace(' ', '_').upper()}": value for key, value in metadata.items()}
    text = repr(source.document)
    return {name: str(value) for name, value in named.items() if name in text}


async def remove_leftovers(client: AsyncClient, name: str | None) -> list[str]:
    """Removes the sandboxes that Inspect made, or the one of them with that name or id."""
    ours = await client.sandboxes([_TASK_LABEL])
    chosen = [status for status in ours if name in (None, status.name, status.id)]
    if name is not None and not chosen:
        raise ValueError(f"Inspect has no sandbox {name!r}; `bulkhead ls --label {_TASK_LABEL}` lists those that it has")
    for status in chosen:
        await (await client.get(status.id)).remove()
    return [status.name for status in chosen]
