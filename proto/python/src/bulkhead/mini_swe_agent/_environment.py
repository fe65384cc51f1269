"""The environment class. It needs mini-swe-agent only for the exception that ends a run."""

from __future__ import annotations

import os
import time
import weakref
from dataclasses import asdict, dataclass, field, fields
from typing import Any, NoReturn

from .. import Client, models
from .._episode import VERDICT_PAUSES, InfrastructureFault, awaits_verdict, fault_of, output_cap
from ..errors import BulkheadError

_SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
_MAX_OUTPUT = 16 << 20
_UNAME = {"system": "-s", "node": "-n", "release": "-r", "version": "-v", "machine": "-m"}


@dataclass
class BulkheadEnvironmentConfig:
    """The keys of the `environment` section. Those from `user` on are passed to `Client.create`."""

    image: str | None = None
    cwd: str = ""
    """Where commands start. The default is the image's WORKDIR."""
    env: dict[str, str] = field(default_factory=dict)
    forward_env: list[str] = field(default_factory=list)
    """The host's variables that commands get too. Their values stay out of the trajectory."""
    timeout: float = 30
    interpreter: list[str] = field(default_factory=lambda: ["bash", "-lc"])
    user: str | None = None
    memory: str | int | None = None
    cpus: float | None = None
    pids: int | None = None
    disk: str | int | None = None
    shm: str | int | None = None
    network: str | None = None
    allow: list[str] | None = None
    labels: dict[str, str] = field(default_factory=dict)
    image_command: bool = False


class BulkheadEnvironment:
    """Runs each action in a fresh shell of one sandbox, which is removed with this object or with the process."""

    def __init__(self, **settings: Any) -> None:
        self.config = config = _configure(settings)
        self.fault: InfrastructureFault | None = None
        """What cut this episode from outside, if anything has."""
        client = Client(caller="mini-swe-agent")
        self._close = weakref.finalize(self, client.close)
        try:
            self.sandbox = client.create(
                config.image,
                user=config.user,
                memory=config.memory,
                cpus=config.cpus,
                pids=config.pids,
                disk=config.disk,
                shm=config.shm,
                network=config.network,
                allow=config.allow,
                labels=config.labels,
                image_command=config.image_command,
                wait_healthy=config.image_command,
            )
            if config.cwd:
                self.sandbox.exec(["mkdir", "-p", config.cwd], user="0", check=True)
            # The prompts describe the system to the model, which works in the sandbox and not on the host.
            uname = self.sandbox.exec("; ".join(f"uname {flag}" for flag in _UNAME.values()), check=True)
            self._uname = dict(zip(_UNAME, uname.stdout.splitlines(), strict=True))
            self._max_output = output_cap(self.sandbox.status(), _MAX_OUTPUT)
        except BaseException:
            self.cleanup()
            raise

    def execute(self, action: dict[str, Any], cwd: str = "", *, timeout: float | None = None) -> dict[str, Any]:
        """Runs `action["command"]`. It raises Submitted for the final output, and InfrastructureFault."""
        forwarded = {name: os.environ[name] for name in self.config.forward_env if name in os.environ}
        try:
            result = self.sandbox.exec(
                [*self.config.interpreter, action.get("command", "")],
                cwd=cwd or self.config.cwd,
                env={**forwarded, **self.config.env},
                timeout=timeout or self.config.timeout,
                max_output=self._max_output,
                merge_streams=True,
            )
        except BulkheadError as error:
            self._check(error)
            return {"output": "", "returncode": -1, "exception_info": error.message}
        self._check(result)
        first, _, rest = result.stdout.lstrip().partition("\n")
        if first.strip() == _SUBMIT and result.exit_code == 0 and not result.truncated:
            _submit(rest)
        return _observation(result)

    def get_template_vars(self, **extra: Any) -> dict[str, Any]:
        return asdict(self.config) | self._uname | extra

    def serialize(self) -> dict[str, Any]:
        config = {"environment": asdict(self.config), "environment_type": f"{__package__}.BulkheadEnvironment"}
        return {"info": {"config": config, "sandbox": {"name": self.sandbox.name, "id": self.sandbox.id}}}

    def cleanup(self) -> None:
        """Removes the sandbox. A second call does nothing."""
        self._close()

    def _check(self, ending: models.Result | BulkheadError) -> None:
        try:
            for pause in VERDICT_PAUSES:
                if not awaits_verdict(status := self.sandbox.status(), ending):
                    break
                time.sleep(pause)
            self.fault = self.fault or fault_of(status, ending)
        except BulkheadError as error:
            self.fault = InfrastructureFault(self.sandbox.name, error.message)
        if self.fault is not None:
            # A stored exception that was raised would refer to this object, and delay the sandbox's removal.
            raise InfrastructureFault(self.fault.sandbox, self.fault.cause)


def _configure(settings: dict[str, Any]) -> BulkheadEnvironmentConfig:
    known = [key.name for key in fields(BulkheadEnvironmentConfig)]
    if unknown := [f"environment.{key}" for key in settings if key not in known]:
        raise ValueError(f"Bulkhead cannot honour {', '.join(unknown)}; its keys are {', '.join(known)}")
    if not settings.get("image"):
        raise ValueError("set environment.image, or run SWE-bench with `python -m bulkhead.mini_swe_agent.swebench`")
    return BulkheadEnvironmentConfig(**settings)


def _observation(result: models.Result) -> dict[str, Any]:
    output, notes = result.stdout, [result.message] if result.message else []
    if result.truncated:
        output += "\n[...]\n" + (result.stdout_tail or "")
        notes.append(f"The output had {result.stdout_bytes} bytes, so its middle was dropped.")
    return {
        "output": output,
        "returncode": -1 if result.exit_code is None else result.exit_code,
        "exception_info": " ".join(notes),
        "extra": {"outcome": result.outcome, "fault": result.fault},
    }


def _submit(submission: str) -> NoReturn:
    from minisweagent.exceptions import Submitted

    extra = {"exit_status": "Submitted", "submission": submission}
    raise Submitted({"role": "exit", "content": submission, "extra": extra})
