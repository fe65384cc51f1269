# Generated from _async/files.py by `make generate`. DO NOT EDIT.
"""A sandbox's files."""

from __future__ import annotations

import builtins
import os
import tempfile
from collections.abc import Generator
from pathlib import Path

from .. import _routes as routes
from .. import _trees, models
from .._options import StrPath, user_name
from .._request import repeatable
from ..errors import FileNotFound, NotDirectory
from . import transfers
from .runtime import run_blocking
from .transport import Transport


class Files:
    """Reads and writes files as `user`, or else as the sandbox's user. A relative path starts where commands do."""

    def __init__(self, transport: Transport, sandbox: str) -> None:
        self._transport, self._sandbox = transport, sandbox

    def read(self, path: StrPath, *, user: str | int | None = None) -> bytes:
        return self._transport.read(routes.read_file(self._sandbox, path=os.fspath(path), user=user_name(user)))

    def read_text(self, path: StrPath, *, user: str | int | None = None, errors: str = "strict") -> str:
        """Read a file as UTF-8, with its line endings as they are."""
        return (self.read(path, user=user)).decode(errors=errors)

    def stream(self, path: StrPath, *, user: str | int | None = None) -> Generator[bytes, None, None]:
        """Read a file a piece at a time."""
        return self._transport.chunks(routes.read_file(self._sandbox, path=os.fspath(path), user=user_name(user)))

    def write(
        self, path: StrPath, data: transfers.Data, *, mode: int | None = None, user: str | int | None = None
    ) -> models.FileInfo:
        """Write a file once all of the data has arrived, and make the directories above it."""
        octal = None if mode is None else f"{mode:04o}"
        request = routes.write_file(self._sandbox, path=os.fspath(path), mode=octal, user=user_name(user))
        return transfers.send(self._transport, repeatable(request), data)

    def stat(self, path: StrPath, *, follow_link: bool = True, user: str | int | None = None) -> models.FileInfo:
        request = routes.stat_file(self._sandbox, path=os.fspath(path), follow_link=follow_link, user=user_name(user))
        return self._transport.call(request)

    def exists(self, path: StrPath, *, user: str | int | None = None) -> bool:
        try:
            self.stat(path, user=user)
        except (FileNotFound, NotDirectory):
            return False
        return True

    def list(self, path: StrPath = ".", *, user: str | int | None = None) -> builtins.list[models.FileInfo]:
        return self._transport.call(routes.list_files(self._sandbox, path=os.fspath(path), user=user_name(user)))

    def remove(self, path: StrPath, *, recursive: bool = False, user: str | int | None = None) -> None:
        request = routes.remove_file(self._sandbox, path=os.fspath(path), recursive=recursive, user=user_name(user))
        self._transport.call(request)

    def upload(self, local: StrPath, path: StrPath, *, user: str | int | None = None) -> None:
        """Make `path` a copy of a local file, or add to it all that a local directory holds."""
        source = Path(local)
        if source.is_dir():
            with tempfile.TemporaryFile() as archive:
                run_blocking(_trees.pack, source, archive)
                self.write_archive(path, archive, user=user)
        else:
            with source.open("rb") as file:
                self.write(path, file, mode=source.stat().st_mode & 0o777, user=user)

    def download(self, path: StrPath, local: StrPath, *, user: str | int | None = None) -> None:
        """Make `local` a copy of a file, or add to it all that a directory holds.

        A link that leads outside the directory, or a special file, is left out with a warning.
        """
        path, user = os.fspath(path), user_name(user)
        info = self.stat(path, user=user)
        if info.type == "directory":
            with tempfile.TemporaryFile() as archive:
                request = routes.download_archive(self._sandbox, path=path, follow_link=True, user=user)
                transfers.receive(self._transport, request, archive)
                run_blocking(_trees.unpack, archive, Path(local))
        else:
            transfers.receive_file(self._transport, routes.read_file(self._sandbox, path=path, user=user), local)
            if os.path.isfile(local):
                os.chmod(local, int(info.mode, 8) & 0o755 | 0o600)

    def read_archive(self, path: StrPath, *, user: str | int | None = None) -> Generator[bytes, None, None]:
        """Read a tar archive whose top entry is the path's base name, a piece at a time."""
        return self._transport.chunks(routes.download_archive(self._sandbox, path=os.fspath(path), user=user_name(user)))

    def write_archive(self, path: StrPath, archive: transfers.Data, *, user: str | int | None = None) -> None:
        """Unpack a tar archive into a directory."""
        request = routes.upload_archive(self._sandbox, path=os.fspath(path), user=user_name(user))
        transfers.send(self._transport, repeatable(request), archive)
