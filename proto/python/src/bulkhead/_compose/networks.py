"""Decides what each service of a Compose file may reach."""

from __future__ import annotations

from dataclasses import dataclass, field

from .values import Value


@dataclass(frozen=True)
class Reach:
    """What a service may reach."""

    peers: dict[str, str] = field(default_factory=dict)
    """The service behind each host name."""
    outside: list[str] | None = None
    """Its rules for all else. None leaves the network to the supervisor's defaults."""


def reach_of(name: str, document: Value) -> Reach:
    services = document["services"].fields()
    own = _networks(services[name], document)
    peers = {
        host: peer
        for peer, service in services.items()
        for network, options in _networks(service, document).items()
        if network in own
        for host in [peer, *options["aliases"].texts()]
    }
    if set(peers.values()) == {name}:
        peers = {}
    allow = services[name]["x-bulkhead"]["allow"]
    if allow.raw is not None:
        return Reach(peers, allow.texts())
    if all(document["networks"][network]["internal"].switch() for network in own) and not _is_bridged(services[name]):
        return Reach(peers, [])
    return Reach(peers, ["*"] if peers else None)


def _is_bridged(service: Value) -> bool:
    return service["network_mode"].text() == "bridge"


def _networks(service: Value, document: Value) -> dict[str, Value]:
    """Returns the networks that a service has joined, each with the service's options for it."""
    mode, joined = service["network_mode"], service["networks"].named()
    if mode.text() not in ("", "none", "bridge"):
        raise mode.error(f"Bulkhead cannot honour {mode.raw!r}; use none, bridge or networks")
    if mode.text() and joined:
        raise mode.error("cannot be given together with networks")
    if mode.text():
        return {}
    for network, options in joined.items():
        if network != "default" and network not in document["networks"].fields():
            raise options.error("is not among the file's networks")
    joined = joined or {"default": Value(None)}
    for network in joined:
        if (driver := document["networks"][network]["driver"]).text() not in ("", "bridge"):
            raise driver.error(f"Bulkhead cannot honour {driver.raw!r}; leave it out")
    return joined
