"""Lists the keys of a Compose file that can be honoured, and refuses every other by name."""

from __future__ import annotations

from collections.abc import Iterator

from .values import ComposeError, Value

# The keys that each mapping may have. A star stands for a name that the file chooses.
_KEYS = {
    "": "version name services networks volumes",
    "networks.*": "internal driver",
    "volumes.*": "",
    "services.*": """build command cpus depends_on deploy entrypoint env_file environment expose healthcheck image init
        labels mem_limit memswap_limit network_mode networks pids_limit platform pull_policy shm_size stdin_open
        stop_grace_period tmpfs tty user volumes working_dir""",
    "services.*.build": "args context dockerfile network target",
    "services.*.depends_on.*": "condition required",
    "services.*.deploy": "resources",
    "services.*.deploy.resources": "limits",
    "services.*.deploy.resources.limits": "cpus memory pids",
    "services.*.env_file": "path required",
    "services.*.healthcheck": "disable interval retries start_interval start_period test timeout",
    "services.*.networks.*": "aliases",
    "services.*.volumes": "read_only source target type",
    "services.*.x-bulkhead": "allow disk workspace",
}
_NAMED = {pattern.removesuffix(".*") for pattern in _KEYS if pattern.endswith(".*")}

_NO_PRIVILEGE = "a sandbox gains no privilege"
_NO_RESERVATION = "a sandbox has limits, and reserves nothing"
_ALIAS = "for another name, use aliases under the service's networks"
_REASONS = {
    "cap_add": _NO_PRIVILEGE,
    "container_name": _ALIAS,
    "devices": _NO_PRIVILEGE,
    "extra_hosts": "map the name under x-bulkhead.allow, as HOST:PORT=ADDR:PORT",
    "hostname": _ALIAS,
    "links": _ALIAS,
    "mem_reservation": _NO_RESERVATION,
    "ports": "services reach each other without it, and `bulkhead port-forward` reaches one from the host",
    "privileged": _NO_PRIVILEGE,
    "reservations": _NO_RESERVATION,
    "restart": "a service's command is not run again when it ends",
    "security_opt": _NO_PRIVILEGE,
}


def check_keys(document: Value) -> None:
    """Names all the keys that cannot be honoured at once, so that one edit is enough."""
    if refused := list(_refused(document, "")):
        raise ComposeError("Bulkhead cannot honour " + "; ".join(refused))


def _refused(value: Value, pattern: str) -> Iterator[str]:
    if isinstance(value.raw, list):
        for entry in value.entries():
            yield from _refused(entry, pattern)
    if not isinstance(value.raw, dict):
        return
    for key, field in value.fields().items():
        below = f"{pattern}.{'*' if pattern in _NAMED else key}".removeprefix(".")
        if below in _KEYS or below in _NAMED:
            yield from _refused(field, below)
        elif key not in _KEYS[pattern].split() and not key.startswith("x-") and not field.asks_for_nothing():
            yield f"{field.path} ({_REASONS[key]})" if key in _REASONS else field.path
