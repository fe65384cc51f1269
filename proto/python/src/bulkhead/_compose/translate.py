"""Turns a Compose file into the settings of sandboxes. It does no I/O."""

from __future__ import annotations

import graphlib
import posixpath
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from .networks import Reach, reach_of
from .support import check_keys
from .values import ComposeError, Value
from .variables import expand_all, parse_env_file

# A tmpfs needs a size. Its files count against the memory limit, which usually binds first.
_TMPFS_SIZE = 2 << 30
_PULL_POLICIES = {
    "": None,
    "build": None,
    "missing": "missing",
    "if_not_present": "missing",
    "always": "always",
    "never": "never",
}
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


@dataclass(frozen=True)
class Context:
    """All that a Compose file's meaning depends on, beyond its text."""

    directory: Path
    variables: Mapping[str, str]
    machine: str
    read: Callable[[Path], str | None]
    """Returns a file's text, or None if it is missing."""


@dataclass(frozen=True)
class Build:
    """An image that is built from a Dockerfile."""

    context: str
    flags: tuple[str, ...]
    """The flags of `docker build`."""


@dataclass(frozen=True)
class Service:
    """One service, in the terms of a sandbox. None leaves a setting to the image or the supervisor."""

    name: str
    image: str | Build
    pull: str | None
    entrypoint: list[str] | None
    command: list[str] | None
    working_dir: str | None
    health_command: str | None
    user: str | None
    env: dict[str, str]
    labels: dict[str, str]
    memory: int | None
    cpus: float | None
    pids: int | None
    disk: int | None
    shm: int | None
    workspace: str | None
    mounts: list[str]
    tmpfs: dict[str, int]
    reach: Reach
    depends_on: list[str]


def translate(raw: object, context: Context) -> list[Service]:
    """Returns the services, with the default one first."""
    document = Value(expand_all(Value(raw), context.variables))
    check_keys(document)
    values = document["services"].fields()
    default = next((name for name, value in values.items() if value["x-default"].switch()), "default")
    if default not in values:
        raise document["services"].error("none is the default; name one `default`, or give one `x-default: true`")
    _check_shared_volumes(document)
    services = [_service(name, document, context) for name in sorted(values, key=lambda name: name != default)]
    try:
        graphlib.TopologicalSorter({service.name: service.depends_on for service in services}).prepare()
    except graphlib.CycleError as cycle:
        raise ComposeError(f"depends_on: these services wait for each other: {', '.join(cycle.args[1][1:])}") from None
    return services


def _service(name: str, document: Value, context: Context) -> Service:
    value = document["services"][name]
    limits, extension = value["deploy"]["resources"]["limits"], value["x-bulkhead"]
    memory = value["mem_limit"].size() or limits["memory"].size()
    if value["memswap_limit"].size() not in (None, memory):
        raise value["memswap_limit"].error("Bulkhead cannot honour it, because a sandbox has no swap")
    if value["working_dir"].text() and not posixpath.isabs(value["working_dir"].text()):
        raise value["working_dir"].error("must be an absolute path")
    _check_platform(value["platform"], context.machine)
    if any(port.endswith("/udp") for port in value["expose"].texts()):
        raise value["expose"].error("Bulkhead cannot honour a UDP port, because only TCP is carried between sandboxes")
    return Service(
        name=name,
        image=_image(value, context),
        pull=_pull(value),
        entrypoint=value["entrypoint"].words(),
        command=value["command"].words(),
        working_dir=value["working_dir"].text() or None,
        health_command=_health_command(value["healthcheck"]),
        user=value["user"].text() or None,
        env=_env_files(value["env_file"], context) | _resolve(value["environment"], context),
        labels={key: text or "" for key, text in value["labels"].pairs().items()},
        memory=memory,
        cpus=value["cpus"].number() or limits["cpus"].number(),
        pids=int(value["pids_limit"].number() or limits["pids"].number() or 0) or None,
        disk=extension["disk"].size(),
        shm=value["shm_size"].size(),
        workspace=extension["workspace"].text() or None,
        mounts=[mount for entry in value["volumes"].entries() if (mount := _mount(entry, context))],
        tmpfs=dict(_tmpfs(entry) for entry in value["tmpfs"].entries()),
        reach=reach_of(name, document),
        depends_on=_dependencies(value["depends_on"], document["services"]),
    )


def _image(service: Value, context: Context) -> str | Build:
    build = service["build"]
    if build.raw is None:
        if not service["image"].text():
            raise service["image"].error("is missing or expands to nothing, and there is no build")
        return service["image"].text()
    if isinstance(build.raw, str):
        build = Value({"context": build.raw}, build.path)
    directory = context.directory / build["context"].text()
    flags = [f"--file={directory / (build['dockerfile'].text() or 'Dockerfile')}"]
    flags += [f"--{key}={build[key].text()}" for key in ("target", "network") if build[key].text()]
    flags += [f"--build-arg={key}={text}" for key, text in _resolve(build["args"], context).items()]
    return Build(str(directory), tuple(flags))


def _pull(service: Value) -> str | None:
    policy = service["pull_policy"]
    if policy.text() not in _PULL_POLICIES:
        raise policy.error(f"Bulkhead cannot honour {policy.raw!r}; use missing, always or never")
    is_local = service["x-local"].switch() or service["build"].raw is not None
    return "never" if is_local else _PULL_POLICIES[policy.text()]


def _check_platform(platform: Value, machine: str) -> None:
    own = ["linux", _ARCHITECTURES.get(machine.lower(), machine.lower())]
    if platform.text() and [_ARCHITECTURES.get(part, part) for part in platform.text().split("/")[:2]] != own:
        raise platform.error(f"Bulkhead cannot honour {platform.raw!r} on {'/'.join(own)}")


def _health_command(check: Value) -> str | None:
    kind, *words = check["test"].texts() or [""]
    if check["disable"].switch() or kind == "NONE":
        return "true"  # With no command at all, the image's HEALTHCHECK would run.
    if not isinstance(check["test"].raw, list):
        return kind or None
    if kind not in ("CMD", "CMD-SHELL") or not words:
        raise check["test"].error("must be NONE, or CMD or CMD-SHELL and a command")
    return shlex.join(words) if kind == "CMD" else " ".join(words)


def _resolve(pairs: Value, context: Context) -> dict[str, str]:
    """Gives a key that has no value that of the variable with its name, if there is one."""
    resolved = {key: context.variables.get(key) if text is None else text for key, text in pairs.pairs().items()}
    return {key: text for key, text in resolved.items() if text is not None}


def _env_files(files: Value, context: Context) -> dict[str, str]:
    env: dict[str, str] = {}
    for entry in files.entries():
        options = Value({"path": entry.raw}, entry.path) if isinstance(entry.raw, str) else entry
        path = context.directory / options["path"].text()
        text = context.read(path)
        if text is None and (options["required"].raw is None or options["required"].switch()):
            raise entry.error(f"{path} does not exist")
        try:
            env |= parse_env_file(text or "", context.variables)
        except ComposeError as error:
            raise entry.error(f"{path}: {error}") from None
    return env


@dataclass(frozen=True)
class _Volume:
    source: str
    target: str
    is_bind: bool
    read_only: bool


def _volume(entry: Value) -> _Volume:
    if isinstance(entry.raw, dict):
        if (kind := entry["type"].text()) not in ("bind", "volume"):
            raise entry["type"].error(f"Bulkhead cannot honour {kind!r}; use bind or volume, or the key tmpfs")
        return _Volume(entry["source"].text(), entry["target"].text(), kind == "bind", entry["read_only"].switch())
    source, _, rest = entry.text().partition(":") if ":" in entry.text() else ("", "", entry.text())
    target, _, mode = rest.partition(":")
    if mode not in ("", "ro", "rw"):
        raise entry.error(f"Bulkhead cannot honour the mode {mode!r}; use ro or rw")
    return _Volume(source, target, source.startswith((".", "/", "~")), mode == "ro")


def _mount(entry: Value, context: Context) -> str | None:
    """Returns None for a volume. One that is not shared is the same as a directory of the sandbox."""
    volume = _volume(entry)
    if volume.is_bind:
        source = posixpath.normpath(context.directory / Path(volume.source).expanduser())
        return f"{source}:{volume.target}{':ro' if volume.read_only else ''}"
    if volume.read_only:
        raise entry.error("Bulkhead cannot honour a read-only volume; mount a directory of the host")
    return None


def _check_shared_volumes(document: Value) -> None:
    seen = set()
    for service in document["services"].fields().values():
        for entry in service["volumes"].entries():
            volume = _volume(entry)
            if volume.source and not volume.is_bind and volume.source in seen:
                raise entry.error(f"Bulkhead cannot honour the volume {volume.source!r}, because it is mounted twice")
            seen.add(volume.source)


def _tmpfs(entry: Value) -> tuple[str, int]:
    path, _, options = entry.text().partition(":")
    size = None
    for option in options.split(","):
        if option.startswith("size="):
            size = Value(option.removeprefix("size="), entry.path).size()
        elif option not in ("", "rw"):
            raise entry.error(f"Bulkhead cannot honour the option {option!r}; only size can be set")
    return path, size or _TMPFS_SIZE


def _dependencies(depends_on: Value, services: Value) -> list[str]:
    for name, options in depends_on.named().items():
        condition, other = options["condition"], services[name]
        if other.raw is None:
            raise options.error("is not among the file's services")
        if condition.text() not in ("", "service_started", "service_healthy"):
            raise condition.error(f"Bulkhead cannot honour {condition.raw!r}; use service_started or service_healthy")
        replaces_start = other["entrypoint"].raw is not None or other["working_dir"].text()
        if condition.text() == "service_healthy" and replaces_start and not _health_command(other["healthcheck"]):
            raise condition.error(f"give {name} a healthcheck: with entrypoint or working_dir, its image's does not run")
    return list(depends_on.named())
