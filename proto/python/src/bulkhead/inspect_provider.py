"""The sandbox provider `bulkhead` for Inspect, which loads this module through an entry point.

It only converts between Inspect's types and those of `_inspect_samples`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from inspect_ai.log._samples import sample_active
from inspect_ai.solver._task_state import sample_state
from inspect_ai.util import (
    ComposeConfig,
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentLimits,
    SandboxUnavailableError,
    sandboxenv,
)

from . import AsyncClient
from ._compose.source import COMPOSE_FILES, Source, open_source
from ._compose.values import ComposeError
from ._episode import InfrastructureFault
from ._inspect_samples import OverLimit, Run, SampleSandbox, Unavailable, metadata_variables, remove_leftovers

__all__ = ["BulkheadSandboxEnvironment", "ComposeError", "InfrastructureFault"]

# Inspect's Docker provider uses this image for a task that has no configuration.
_DEFAULT_IMAGE = "aisiuk/inspect-tool-support"


class _State:
    """What Inspect's class methods share from the first task_init until task_cleanup."""

    def __init__(self) -> None:
        self._run: Run | None = None
        self._sources: dict[object, Source] = {}

    @property
    def run(self) -> Run:
        self._run = self._run or Run(AsyncClient(caller="inspect"))
        return self._run

    def source(self, config: object) -> Source:
        """Reads a configuration the first time, when Inspect has made the task's directory the current one."""
        if isinstance(config, str) and not Path(config).is_absolute():
            return open_source(config, Path.cwd())
        if config not in self._sources:
            self._sources[config] = _open(config)
        return self._sources[config]

    async def close(self, *, keep: bool) -> list[str]:
        run, self._run, self._sources = self._run, None, {}
        return await run.close(keep=keep) if run else []


def _open(config: object) -> Source:
    if isinstance(config, ComposeConfig):
        return Source("the ComposeConfig", config.model_dump(by_alias=True, exclude_none=True), Path.cwd())
    if isinstance(config, str | None):
        return open_source(config or _DEFAULT_IMAGE, Path.cwd())
    raise ComposeError(f"cannot use a {type(config).__name__}: give a ComposeConfig, a file or the name of an image")


_state = _State()


@contextmanager
def _inspect_errors() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        raise SandboxUnavailableError(str(error)) from error
    except OverLimit as error:
        raise OutputLimitExceededError(error.limit_text, error.output) from None


@sandboxenv(name="bulkhead")
class BulkheadSandboxEnvironment(SandboxEnvironment):
    """One sandbox of a sample."""

    def __init__(self, sandbox: SampleSandbox) -> None:
        super().__init__()
        self._sample_sandbox = sandbox

    @classmethod
    def config_files(cls) -> list[str]:
        return [*COMPOSE_FILES, "Dockerfile"]

    @classmethod
    async def task_init_environment(cls, config: object, metadata: dict[str, str]) -> dict[str, str]:
        return metadata_variables(_state.source(config), metadata)

    @classmethod
    async def task_init(cls, task_name: str, config: object) -> None:
        try:
            await _state.run.prepare(_state.source(config))
        except BaseException:
            # Inspect calls no task_cleanup after this, unless other samples are under way.
            if not _state.run.has_samples:
                await _state.close(keep=False)
            raise

    @classmethod
    async def sample_init(cls, task_name: str, config: object, metadata: dict[str, str]) -> dict[str, Any]:
        identity: dict[str, object] = {"task": task_name, "sample": metadata.get("__sample_id__")}
        if active := sample_active():
            identity |= {"epoch": active.epoch, "eval": active.eval_id, "run": active.run_id}
        sandboxes = await _state.run.start_sample(_state.source(config), metadata, identity)
        return {name: cls(sandbox) for name, sandbox in sandboxes.items()}

    @classmethod
    async def sample_cleanup(cls, task_name: str, config: object, environments: dict[str, Any], interrupted: bool) -> None:
        project = next(iter(environments.values()))._sample_sandbox.project
        try:
            await _state.run.end_sample(project, interrupted=interrupted)
        except InfrastructureFault:
            # Inspect's metrics count the scores of a sample that has an error too. They skip only NaN.
            state = sample_state()
            for score in (state.scores or {}).values() if state else ():
                score.value = math.nan
            raise

    @classmethod
    async def task_cleanup(cls, task_name: str, config: object, cleanup: bool) -> None:
        if kept := await _state.close(keep=not cleanup):
            print("These sandboxes stay for a day, or until `inspect sandbox cleanup bulkhead`:", *kept, sep="\n  ")

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        async with AsyncClient(caller="inspect") as client:
            for name in await remove_leftovers(client, id):
                print(f"Removed {name}")

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        """Runs a command once. A timeout is measured in the sandbox, so it is the command's own and is not retried."""
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        with _inspect_errors():
            done = await self._sample_sandbox.exec(cmd, limit=limit, stdin=input, cwd=cwd, env=env, user=user, timeout=timeout)
        return ExecResult(done.returncode == 0, done.returncode, done.stdout, done.stderr)

    async def write_file(self, file: str, contents: str | bytes) -> None:
        with _inspect_errors():
            await self._sample_sandbox.write_file(file, contents)

    async def read_file(self, file: str, text: bool = True) -> Any:
        with _inspect_errors():
            content = await self._sample_sandbox.read_file(file, limit=SandboxEnvironmentLimits.MAX_READ_FILE_SIZE)
        return content.decode() if text else content

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        return SandboxConnection(type="bulkhead", command=self._sample_sandbox.shell_command(user))

    def default_polling_interval(self) -> float:
        return 0.2
