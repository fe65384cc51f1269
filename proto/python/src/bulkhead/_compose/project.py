"""Starts the services of one Compose file as sandboxes, and watches them together."""

from __future__ import annotations

import graphlib
import logging
import secrets
import shlex
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

import anyio

from .. import AsyncClient, AsyncSandbox, models
from .._episode import VERDICT_PAUSES, InfrastructureFault, awaits_verdict, fault_of
from ..errors import BulkheadError
from .build import build_image
from .translate import Build, Service

T = TypeVar("T")

log = logging.getLogger("bulkhead")

_IN_DIRECTORY = 'mkdir -p "$0" && cd "$0" && exec "$@"'
# Root makes the directory once the create has returned, for a user who may not. A health check delays that return.
_ONCE_DIRECTORY_EXISTS = 'until [ -d "$0" ]; do sleep 0.1; done; cd "$0" && exec "$@"'


@dataclass(frozen=True)
class Member:
    """The sandbox of one service, and its status when it was made."""

    service: Service
    box: AsyncSandbox
    status: models.Sandbox


class Project:
    """The sandboxes of one episode. A fault in any of them spoils it for good."""

    def __init__(self, members: dict[str, Member]) -> None:
        self.members = members
        self._fault: InfrastructureFault | None = None

    async def call(self, member: Member, work: Awaitable[T]) -> T:
        """Awaits a call to one member. It raises InfrastructureFault in place of an outcome that cannot be trusted."""
        try:
            outcome = await work
        except BulkheadError as error:
            await self.check(member, error)
            raise
        await self.check(member, outcome if isinstance(outcome, models.Result) else None)
        return outcome

    async def check(self, called: Member | None = None, ending: models.Result | BulkheadError | None = None) -> None:
        for member in self.members.values():
            if self._fault is None:
                try:
                    self._fault = await _judge(member.box, ending if member is called else None)
                except BulkheadError as error:
                    self._fault = InfrastructureFault(member.box.name, error.message)
        if self._fault is not None:
            raise InfrastructureFault(self._fault.sandbox, self._fault.cause)

    async def remove(self) -> None:
        await _remove([member.box for member in self.members.values()])


class Launcher:
    """Starts projects. It builds each image, and looks up what it runs, once."""

    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._lock = anyio.Lock()
        self._built: dict[Build, str] = {}
        self._examined: dict[str, models.Sandbox] = {}

    async def image(self, service: Service) -> str:
        if isinstance(service.image, str):
            return service.image
        if service.image not in self._built:
            async with self._lock:
                if service.image not in self._built:
                    self._built[service.image] = await build_image(service.image)
        return self._built[service.image]

    async def start(self, services: list[Service], prefix: str, labels: Mapping[str, str]) -> Project:
        """Starts each service once those that it depends on are healthy. A failure leaves no sandbox."""
        token = secrets.token_hex(6)
        names = {service.name: f"{prefix}-{token}-{index}" for index, service in enumerate(services)}
        by_name = {service.name: service for service in services}
        order = graphlib.TopologicalSorter({service.name: service.depends_on for service in services})
        order.prepare()
        members: dict[str, Member] = {}
        boxes: list[AsyncSandbox] = []
        failures: list[Exception] = []

        async def start_one(service: Service) -> None:
            try:
                with _health_check_optional(names[service.name]):
                    box = await self._create(service, names, {**labels, f"{prefix}.service": service.name})
                boxes.append(box)
                if service.working_dir:
                    await box.exec(["mkdir", "-p", service.working_dir], user="0", check=True)
                members[service.name] = Member(service, box, await box.status())
            except Exception as error:  # A task group would hide its class and message in an ExceptionGroup.
                failures.append(error)
                return
            order.done(service.name)
            start_ready()

        def start_ready() -> None:
            for name in () if failures else order.get_ready():
                group.start_soon(start_one, by_name[name])

        try:
            async with anyio.create_task_group() as group:
                start_ready()
            if failures:
                raise failures[0]
        except BaseException:
            await _remove(boxes)
            raise
        return Project({name: members[name] for name in by_name})

    async def _create(self, service: Service, names: Mapping[str, str], labels: Mapping[str, str]) -> AsyncSandbox:
        image = await self.image(service)
        service = await self._in_working_dir(service, image)
        runs_image_command = service.entrypoint is None
        peers = [f"{host}=sandbox/{names[peer]}" for host, peer in service.reach.peers.items()]
        allow = None if service.reach.outside is None else peers + service.reach.outside
        return await self._client.create(
            image,
            name=names[service.name],
            command=[*(service.entrypoint or []), *(service.command or [])] or None,
            image_command=runs_image_command,
            health_command=service.health_command,
            wait_healthy=runs_image_command or service.health_command is not None,
            network="none" if allow == [] else None,
            allow=allow or None,
            labels={**service.labels, **labels},
            pull=service.pull,
            user=service.user,
            env=service.env,
            memory=service.memory,
            cpus=service.cpus,
            pids=service.pids,
            disk=service.disk,
            shm=service.shm,
            workspace=service.workspace,
            mounts=service.mounts,
            tmpfs=service.tmpfs,
        )

    async def _in_working_dir(self, service: Service, image: str) -> Service:
        """Moves the main and health commands to working_dir. A sandbox starts both in its image's WORKDIR."""
        if not service.working_dir:
            return service
        if service.entrypoint is None:
            status = await self._examine(service, image)
            if status.workdir == service.working_dir:
                return service
            entrypoint = status.image_entrypoint or []
            command = service.command or (status.not_run or [])[len(entrypoint) :]
            service = replace(service, entrypoint=entrypoint, command=command)
        return _wrapped(service)

    async def _examine(self, service: Service, image: str) -> models.Sandbox:
        """Only a sandbox's status tells an image's ENTRYPOINT, CMD and WORKDIR."""
        if image not in self._examined:
            async with await self._client.create(image, pull=service.pull, network="none") as box:
                self._examined[image] = await box.status()
        return self._examined[image]


async def _judge(box: AsyncSandbox, ending: models.Result | BulkheadError | None) -> InfrastructureFault | None:
    for pause in VERDICT_PAUSES:
        if not awaits_verdict(status := await box.status(), ending):
            break
        await anyio.sleep(pause)
    return fault_of(status, ending)


async def _remove(boxes: list[AsyncSandbox]) -> None:
    """A sandbox that cannot be removed expires later, so that failure must not replace the episode's outcome."""

    async def remove(box: AsyncSandbox) -> None:
        try:
            await box.remove()
        except BulkheadError as error:
            log.warning("cannot remove %s: %s", box.name, error)

    with anyio.CancelScope(shield=True):
        async with anyio.create_task_group() as group:
            for box in boxes:
                group.start_soon(remove, box)


@contextmanager
def _health_check_optional(name: str) -> Iterator[None]:
    """Drops the warning that an image has no HEALTHCHECK to wait for. Compose waits for one only if there is one."""

    def wanted(record: logging.LogRecord) -> bool:
        return not record.getMessage().startswith(f"{name}: its image has no HEALTHCHECK")

    log.addFilter(wanted)
    try:
        yield
    finally:
        log.removeFilter(wanted)


def _wrapped(service: Service) -> Service:
    directory = service.working_dir or "."
    words = [*(service.entrypoint or []), *(service.command or [])]
    script = _IN_DIRECTORY if service.health_command else _ONCE_DIRECTORY_EXISTS
    return replace(
        service,
        entrypoint=["/bin/sh", "-c", script, directory] if words else [],
        command=words,
        health_command=service.health_command and f"cd {shlex.quote(directory)} || exit; {service.health_command}",
    )
