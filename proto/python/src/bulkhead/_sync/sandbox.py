# Generated from _async/sandbox.py by `make generate`. DO NOT EDIT.
"""One sandbox."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from .. import _options, models
from .. import _routes as routes
from .._error import checked
from .._options import CommandLine, ExecOptions, LimitOptions, ReplayOptions, StrPath
from .._request import new_id, repeatable
from .._units import Duration, Strings, millis, string_values, strings
from ..errors import BulkheadError, CommandEnded, SessionExists, SnapshotExists, StdinClosed
from . import transfers, websocket
from .commands import INPUT_CHUNK, Command, Stream
from .files import Files
from .ports import Connection
from .records import Records
from .runtime import uninterrupted
from .sessions import Session

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .client import Client


class Sandbox(Records):
    """A sandbox, from the client's `create`, `get` or `take`, or from `fork`. Leaving a `with` block removes it."""

    name: str
    files: Files

    def __init__(self, client: Client, id: str, name: str, orphan_timeout_ms: int | None) -> None:
        self._client, self._transport = client, client._transport
        self.id, self.name = id, name
        self.files = Files(self._transport, id)
        self._orphan_timeout_ms = orphan_timeout_ms
        self._disowned = False

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        if not self._disowned:
            uninterrupted(lambda: self._client._remove_all([self.id], quietly=exception is not None))

    # Commands

    def exec(self, command: CommandLine, *, check: bool = False, **options: Unpack[ExecOptions]) -> models.Result:
        """Run shell text, or a list of a program and its arguments. It runs once, even if the supervisor restarts.

        A command that fails is a result, unless `check` has it raise CommandFailed. Cancelling the call kills it.
        """
        if len(options.get("stdin") or "") > INPUT_CHUNK:
            running = self.spawn(command, **options)
            with running._killed_if_interrupted():
                return running.wait(check=check, binary=bool(options.get("binary")))
        body = _options.exec_request(command, options)
        with self.command(str(body.id))._killed_if_interrupted():
            return checked(self._transport.call(repeatable(routes.exec(self.id, body))), check)

    def spawn(self, command: CommandLine, **options: Unpack[ExecOptions]) -> Command:
        """Start a command in the background, and return once it has taken any large `stdin`."""
        stdin, stays_open = options.get("stdin") or b"", options.get("open_stdin")
        if large := len(stdin) > INPUT_CHUNK:
            options["stdin"], options["open_stdin"] = None, True
        body = _options.exec_request(command, options)
        running = self.command(str(body.id))
        with running._killed_if_interrupted():
            started = self._transport.call(repeatable(routes.start_command(self.id, body)))
            if large and not started.result:
                try:
                    with suppress(CommandEnded, StdinClosed):  # A command need not read all of its input.
                        running.send(stdin, close=not stays_open)
                except BulkheadError:
                    uninterrupted(running._abandon)  # It would wait for the rest for ever.
                    raise
        return running

    def stream(self, command: CommandLine, **options: Unpack[ExecOptions]) -> Stream:
        """Run a command, and read all of its output as it comes. Leaving the stream before its end kills the command."""
        body = _options.exec_request(command, options)
        return Stream(self._transport, self.id, str(body.id), body)

    def command(self, id: str) -> Command:
        """Name a command that was started earlier. The main command is "main"."""
        return Command(self._transport, self.id, id)

    def commands(
        self, *, running: bool = False, pid: int | None = None, tag: str | None = None, invocation: bool = False
    ) -> list[models.Command]:
        """List the commands that run or ended recently. `invocation` adds what each running one was started with."""
        request = routes.list_commands(self.id, running=running or None, pid=pid, tag=tag, invocation=invocation or None)
        return self._transport.call(request)

    def session(
        self,
        name: str | None = None,
        *,
        cwd: str | None = None,
        env: Mapping[str, object] | None = None,
        empty_env: bool | None = None,
        user: str | int | None = None,
        no_terminal: bool | None = None,
        bashrc: bool | None = None,
        source: Strings | None = None,
        startup_timeout: Duration | None = None,
    ) -> Session:
        """Start a live shell, which first reads the files in `source`, and with `bashrc` those that a person's does."""
        body = routes.SessionRequest(
            name=name or new_id("shell"),
            cwd=cwd,
            env=string_values(env),
            empty_env=empty_env,
            user=_options.user_name(user),
            no_terminal=no_terminal,
            bashrc=bashrc,
            startup_files=strings(source),
            startup_timeout_ms=millis(startup_timeout),
        )
        request = repeatable(routes.create_session(self.id, body))
        try:
            return Session(self, self._transport.call(request))
        except SessionExists:
            if request.maybe_done:
                for info in self.sessions():
                    if info.name == body.name:
                        return Session(self, info)
            raise

    def sessions(self) -> list[models.Session]:
        return self._transport.call(routes.list_sessions(self.id))

    @contextmanager
    def connect(self, port: int) -> Iterator[Connection]:
        """Connect to a port on the sandbox's loopback. It works with no network."""
        with websocket.connect(self._transport, routes.forward_port(self.id, str(port))) as socket:
            yield Connection(socket)

    # State

    def status(self) -> models.Sandbox:
        """Say where the sandbox stands. Its `fault` is the worst of its whole life."""
        return self._transport.call(routes.get_sandbox(self.id))

    def health(self) -> models.AgentHealth:
        return self._transport.call(routes.health(self.id))

    def resources(self) -> models.Resources:
        return self._transport.call(routes.resources(self.id))

    def processes(self) -> list[models.Process]:
        return self._transport.call(routes.list_processes(self.id))

    def journal(
        self, *, boot: str | None = None, after: int | None = None, follow: bool = False
    ) -> Generator[models.LogRecord, None, None]:
        """Yield the log records that the agent itself holds, from a position."""
        return self._transport.lines(routes.read_journal(self.id, boot=boot, after=after, follow=follow), models.LogRecord)

    # Lifecycle

    def start(self) -> models.Operation:
        """Bring the sandbox up by whichever step it needs."""
        return self._client._operate(repeatable(routes.start_sandbox(self.id, no_wait=True)))

    def stop(self) -> models.Operation:
        """End its processes and keep its workspace."""
        return self._client._operate(repeatable(routes.stop_sandbox(self.id, no_wait=True)))

    def pause(self) -> models.Operation:
        """Freeze its processes until `start`."""
        return self._client._operate(repeatable(routes.pause_sandbox(self.id, no_wait=True)))

    def remove(self) -> None:
        """Delete the sandbox and its workspace, unless that has been done. Its record stays."""
        uninterrupted(lambda: self._client._remove_all([self.id]))

    def disown(self) -> None:
        """Let the sandbox outlive its `with` block and its client. It expires after its orphan timeout, which `extend` defers."""
        self._disowned = True
        self._client._owned.discard(self.id)

    def extend(self, by: Duration) -> models.Sandbox:
        """Move its deadlines later."""
        return self._transport.call(routes.extend_sandbox(self.id, routes.ExtendRequest(by_ms=millis(by))))

    def update(
        self, *, labels: Mapping[str, object] | None = None, remove_labels: Strings | None = None, **limits: Unpack[LimitOptions]
    ) -> models.Operation:
        """Change limits or labels in place. Processes, sessions and files stay."""
        _options.refuse_unknown(limits, LimitOptions.__optional_keys__)
        body = routes.UpdateRequest(
            limits=_options.limits(limits), labels=string_values(labels), remove_labels=strings(remove_labels)
        )
        return self._client._operate(repeatable(routes.update_sandbox(self.id, body, no_wait=True)))

    def set_network(self, allow: Strings = ()) -> models.Sandbox:
        """Replace the network rules. With none, nothing is reachable."""
        body = routes.NetworkRequest(allow=strings(allow))
        status = self._transport.call(repeatable(routes.set_network(self.id, body)))
        self._client._warn(self.name, status.warnings)
        return status

    def rebuild(
        self, *, image: str | None = None, keep: Strings | None = None, force: bool = False, **limits: Unpack[LimitOptions]
    ) -> models.Operation:
        """Replace the container. The workspace stays, and so do the directories in `keep`."""
        _options.refuse_unknown(limits, LimitOptions.__optional_keys__)
        body = routes.RebuildRequest(image=image, limits=_options.limits(limits), keep=strings(keep), force=force)
        return self._client._operate(routes.rebuild_sandbox(self.id, body, no_wait=True))

    # Copies

    def fork(
        self, count: int = 1, *, labels: Mapping[str, object] | None = None, storage: models.Storage | None = None
    ) -> list[Sandbox]:
        """Make running sandboxes that start with this one's files and settings, all of them or none."""
        if count == 0:
            return []
        body = routes.ForkRequest(
            id=new_id("fork"),
            count=count,
            labels=string_values(labels),
            storage=storage,
            orphan_timeout_ms=self._orphan_timeout_ms or millis(_options.ORPHAN_TIMEOUT),
        )
        forks = self._client._acquire(routes.fork_sandbox(self.id, body), lambda forks: [fork.id for fork in forks])
        self._client._warn(self.name, forks[0].warnings)  # Each fork has the same.
        return [self._client._own(fork) for fork in forks]

    def snapshot(self, name: str | None = None) -> models.Snapshot:
        """Keep all of the sandbox's files, and its settings, until the client's `remove_snapshot`."""
        name = name or new_id("snapshot")
        request = repeatable(routes.create_snapshot(self.id, routes.SnapshotRequest(name=name)))
        try:
            return self._transport.call(request)
        except SnapshotExists:
            if request.maybe_done and (found := self._client.get_snapshot(name)).sandbox_id == self.id:
                return found
            raise

    def reset(self, snapshot: str) -> models.Operation:
        """Return the sandbox's files to those of a snapshot."""
        body = routes.ResetRequest(snapshot=snapshot)
        return self._client._operate(repeatable(routes.reset_sandbox(self.id, body, no_wait=True)))

    def commit(self, image: str) -> models.Image:
        """Make an image of its files outside its volumes."""
        return self._transport.call(repeatable(routes.commit_sandbox(self.id, routes.CommitRequest(image=image))))

    def backup(self, path: StrPath) -> list[str]:
        """Write the workspace to a tar file, and return a sentence for each thing that it leaves out."""
        return transfers.receive_file(self._transport, routes.backup_workspace(self.id), path)

    def restore(self, path: StrPath, *, exact: bool = False) -> None:
        """Put a backup into the workspace, all of it or none. `exact` also removes what the backup lacks."""
        transfers.send_file(self._transport, repeatable(routes.restore_workspace(self.id, exact=exact)), path)

    def unsaved(self, keep: Strings | None = None) -> models.Unsaved:
        """Find the changed files that a backup or a rebuild would leave out."""
        return self._transport.call(routes.find_unsaved(self.id, keep=strings(keep)))

    def replay(self, **options: Unpack[ReplayOptions]) -> models.Replay:
        """Run the sandbox's history in a fresh sandbox."""
        return self._transport.call(routes.replay_sandbox(self.id, **options))
