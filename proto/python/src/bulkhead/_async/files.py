"""A sandbox's files."""

from __future__ import annotations

import builtins
import os
import tempfile
from collections.abc import AsyncGenerator, Mapping
from pathlib import Path

from .. import _routes as routes
from .. import _trees, models
from .._options import StrPath, user_name
from .._request import repeatable
from .._units import Duration, millis
from ..errors import FileExists, FileNotFound, NotDirectory
from . import transfers
from .runtime import run_blocking
from .transport import AsyncTransport
from .watches import AsyncWatch


def _octal(mode: int | None) -> str | None:
    return None if mode is None else f"{mode:04o}"


class AsyncFiles:
    """Reads and writes files as `user`, or else as the sandbox's user. A relative path starts where commands do."""

    def __init__(self, transport: AsyncTransport, sandbox: str) -> None:
        self._transport, self._sandbox = transport, sandbox

    async def read(
        self, path: StrPath, *, user: str | int | None = None, as_root: bool = False, from_home: bool = False
    ) -> bytes:
        request = routes.read_file(
            self._sandbox, path=os.fspath(path), user=user_name(user), as_root=as_root or None, from_home=from_home or None
        )
        return await self._transport.read(request)

    async def read_text(self, path: StrPath, *, user: str | int | None = None, errors: str = "strict") -> str:
        """Read a file as UTF-8, with its line endings as they are."""
        return (await self.read(path, user=user)).decode(errors=errors)

    def stream(self, path: StrPath, *, user: str | int | None = None) -> AsyncGenerator[bytes, None]:
        """Read a file a piece at a time."""
        return self._transport.chunks(routes.read_file(self._sandbox, path=os.fspath(path), user=user_name(user)))

    async def write(
        self,
        path: StrPath,
        data: transfers.Data,
        *,
        mode: int | None = None,
        user: str | int | None = None,
        as_root: bool = False,
        from_home: bool = False,
    ) -> models.FileInfo:
        """Write a file once all of the data has arrived, and make the directories above it.

        `as_root` writes with root's rights, for `user` to own. `from_home` starts a relative path in that user's home.
        """
        request = routes.write_file(
            self._sandbox,
            path=os.fspath(path),
            mode=_octal(mode),
            user=user_name(user),
            as_root=as_root or None,
            from_home=from_home or None,
        )
        return await transfers.send(self._transport, repeatable(request), data)

    async def stat(
        self, path: StrPath, *, follow_link: bool = True, user: str | int | None = None, details: bool = False
    ) -> models.FileInfo:
        """Describe a file. `details` adds its owner's name, its extended attributes and where a link leads."""
        request = routes.stat_file(
            self._sandbox, path=os.fspath(path), follow_link=follow_link, user=user_name(user), details=details or None
        )
        return await self._transport.call(request)

    async def exists(self, path: StrPath, *, user: str | int | None = None) -> bool:
        try:
            await self.stat(path, user=user)
        except (FileNotFound, NotDirectory):
            return False
        return True

    async def list(
        self, path: StrPath = ".", *, user: str | int | None = None, depth: int | None = None, details: bool = False
    ) -> builtins.list[models.FileInfo]:
        """List a directory by name, and with `depth` that many levels of it."""
        request = routes.list_files(
            self._sandbox, path=os.fspath(path), user=user_name(user), depth=depth, details=details or None
        )
        return await self._transport.call(request)

    async def mkdir(
        self, path: StrPath, *, mode: int | None = None, exist_ok: bool = False, user: str | int | None = None
    ) -> models.FileInfo:
        """Make a directory and those above it."""
        request = routes.make_directory(self._sandbox, path=os.fspath(path), mode=_octal(mode), user=user_name(user))
        try:
            return await self._transport.call(repeatable(request) if exist_ok else request)
        except FileExists:
            if not exist_ok:
                raise
        return await self.stat(path, user=user)

    async def move(self, path: StrPath, to: StrPath, *, user: str | int | None = None) -> models.FileInfo:
        """Give a file or directory the path `to`, in place of any file there, and make the directories above that."""
        request = routes.move_file(self._sandbox, path=os.fspath(path), to=os.fspath(to), user=user_name(user))
        return await self._transport.call(request)

    async def set_attributes(
        self, path: StrPath, attributes: Mapping[str, str | None], *, user: str | int | None = None
    ) -> models.FileInfo:
        """Set extended attributes, whose names start with "user.". A value of None removes one."""
        body = routes.AttributesRequest(
            set={name: value for name, value in attributes.items() if value is not None},
            remove=[name for name, value in attributes.items() if value is None],
        )
        request = routes.set_attributes(self._sandbox, body, path=os.fspath(path), user=user_name(user))
        return await self._transport.call(repeatable(request))

    async def watch(
        self,
        path: StrPath = ".",
        *,
        recursive: bool = False,
        details: bool = False,
        idle_timeout: Duration | None = None,
        user: str | int | None = None,
        as_root: bool = False,
        from_home: bool = False,
    ) -> AsyncWatch:
        """Start to collect the changes in a directory. The watch ends once it has not been read for `idle_timeout`."""
        request = routes.create_watch(
            self._sandbox,
            path=os.fspath(path),
            recursive=recursive,
            details=details,
            idle_timeout_ms=millis(idle_timeout),
            user=user_name(user),
            as_root=as_root,
            from_home=from_home,
        )
        return AsyncWatch(self._transport, self._sandbox, (await self._transport.call(request)).id)

    async def remove(self, path: StrPath, *, recursive: bool = False, user: str | int | None = None) -> None:
        request = routes.remove_file(self._sandbox, path=os.fspath(path), recursive=recursive, user=user_name(user))
        await self._transport.call(request)

    async def upload(self, local: StrPath, path: StrPath, *, user: str | int | None = None) -> None:
        """Make `path` a copy of a local file, or add to it all that a local directory holds."""
        source = Path(local)
        if source.is_dir():
            with tempfile.TemporaryFile() as archive:
                await run_blocking(_trees.pack, source, archive)
                await self.write_archive(path, archive, user=user)
        else:
            with source.open("rb") as file:
                await self.write(path, file, mode=source.stat().st_mode & 0o777, user=user)

    async def download(self, path: StrPath, local: StrPath, *, user: str | int | None = None) -> None:
        """Make `local` a copy of a file, or add to it all that a directory holds.

        A link that leads outside the directory, or a special file, is left out with a warning.
        """
        path, user = os.fspath(path), user_name(user)
        info = await self.stat(path, user=user)
        if info.type == "directory":
            with tempfile.TemporaryFile() as archive:
                request = routes.download_archive(self._sandbox, path=path, follow_link=True, user=user)
                await transfers.receive(self._transport, request, archive)
                await run_blocking(_trees.unpack, archive, Path(local))
        else:
            await transfers.receive_file(self._transport, routes.read_file(self._sandbox, path=path, user=user), local)
            if os.path.isfile(local):
                os.chmod(local, int(info.mode, 8) & 0o755 | 0o600)

    def read_archive(self, path: StrPath, *, user: str | int | None = None) -> AsyncGenerator[bytes, None]:
        """Read a tar archive whose top entry is the path's base name, a piece at a time."""
        return self._transport.chunks(routes.download_archive(self._sandbox, path=os.fspath(path), user=user_name(user)))

    async def write_archive(self, path: StrPath, archive: transfers.Data, *, user: str | int | None = None) -> None:
        """Unpack a tar archive into a directory."""
        request = routes.upload_archive(self._sandbox, path=os.fspath(path), user=user_name(user))
        await transfers.send(self._transport, repeatable(request), archive)
