"""Packs and unpacks local directories."""

import tarfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from .errors import Unsupported


def pack(directory: Path, archive: IO[bytes]) -> None:
    """Write what a directory holds, and leave the archive ready to be read."""
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for entry in sorted(directory.iterdir()):
            tar.add(entry, entry.name)
    archive.seek(0)


def unpack(archive: IO[bytes], directory: Path) -> None:
    """Unpack what an archive's top entry holds. It comes from a sandbox, so nothing in it may lead outside."""
    if not hasattr(tarfile, "data_filter"):
        raise Unsupported("cannot unpack a directory safely with this Python", "upgrade to 3.10.12, 3.11.4 or later")

    def contents(tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
        for member in tar:
            member.name = member.name.partition("/")[2]
            if member.islnk():
                member.linkname = member.linkname.partition("/")[2]
            if member.name:
                yield member

    def harmless(member: tarfile.TarInfo, path: str) -> tarfile.TarInfo | None:
        try:
            return tarfile.data_filter(member, path)
        except tarfile.FilterError as error:
            warnings.warn(f"left out of {directory}: {error}", stacklevel=1)
            return None

    archive.seek(0)
    directory.mkdir(parents=True, exist_ok=True)
    with tarfile.open(fileobj=archive, mode="r:") as tar:
        tar.extractall(directory, contents(tar), filter=harmless)
