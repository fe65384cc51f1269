"""Reads a configuration: a Compose file, a Dockerfile or the name of an image."""

from __future__ import annotations

import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from .translate import Context, Service, translate
from .values import ComposeError
from .variables import parse_env_file

COMPOSE_FILES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")


@dataclass(frozen=True)
class Source:
    """A Compose document whose variables are not yet expanded."""

    name: str
    document: object
    directory: Path
    """Where its relative paths start."""

    def services(self, variables: Mapping[str, str]) -> list[Service]:
        """Translates it. The variables outrank the environment's, and those outrank the .env file's."""
        try:
            known = {**_dotenv(self.directory / ".env"), **os.environ, **variables}
            return translate(self.document, Context(self.directory, known, platform.machine(), _read))
        except ComposeError as error:
            raise ComposeError(f"cannot use {self.name}: {error}") from None


def open_source(config: str, directory: Path) -> Source:
    """Reads a path or an image's name, either of which may have been joined to the directory."""
    path = directory / config
    if path.suffix in (".yaml", ".yml"):
        return Source(str(path), _parse(path), path.parent)
    if "Dockerfile" in (path.stem, path.suffix[1:]):
        build = {"dockerfile": path.name.replace("$", "$$")}
        return Source(str(path), _one_service(build=build, command="tail -f /dev/null"), path.parent)
    if not path.is_relative_to(directory):
        raise ComposeError(f"cannot use {path}: give a .yaml or .yml file, a Dockerfile or the name of an image")
    image = path.relative_to(directory).as_posix()
    return Source(f"the image {image}", _one_service(image=image, entrypoint=[]), directory)


def _one_service(**keys: object) -> object:
    return {"services": {"default": {"network_mode": "none", **keys}}}


def _read(path: Path) -> str | None:
    return path.read_text(encoding="utf-8-sig") if path.is_file() else None


def _dotenv(path: Path) -> dict[str, str]:
    try:
        return parse_env_file(_read(path) or "", os.environ)
    except ComposeError as error:
        raise ComposeError(f"{path}: {error}") from None


def _parse(path: Path) -> object:
    if (text := _read(path)) is None:
        raise ComposeError(f"cannot use {path}: there is no such file")
    loader = yaml.SafeLoader(text)
    # Scalars stay as they were typed. PyYAML would turn `3.10` into 3.1 and `no` into False.
    typed = (f"tag:yaml.org,2002:{kind}" for kind in ("bool", "int", "float", "timestamp"))
    loader.yaml_constructors = {**loader.yaml_constructors, **dict.fromkeys(typed, yaml.SafeLoader.construct_scalar)}
    try:
        return loader.get_single_data()
    except yaml.YAMLError as error:
        raise ComposeError(f"cannot use {path}: {error}") from None
