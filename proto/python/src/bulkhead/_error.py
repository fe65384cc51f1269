"""The bases of the classes in errors."""

from typing import Any, ClassVar

from . import models


class BulkheadError(Exception):
    """A failure that names its cause and the next step."""

    code: str = "internal"
    """The kind of failure, which never changes."""
    message: str
    hint: str
    """The next step, as a command where there is one."""
    step: models.Step | None
    """The hint as data, where it is a call of the API."""

    _by_code: ClassVar[dict[str, type["BulkheadError"]]] = {}

    def __init__(self, message: str, hint: str = "", step: models.Step | None = None) -> None:
        super().__init__(message)
        self.message, self.hint, self.step = message, hint, step

    def __init_subclass__(cls) -> None:
        if "code" in vars(cls):
            cls._by_code.setdefault(cls.code, cls)

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class NotFound(BulkheadError):
    """The base of each error whose code ends in _not_found."""


class CommandFailed(BulkheadError):
    """A command that ran with `check=True` did not exit with 0."""

    code = "command_failed"
    result: models.Result

    def __init__(self, result: models.Result) -> None:
        ending = f"exited with {result.exit_code}" if result.outcome == "exited" else f"ended as {result.outcome}"
        output = result.stderr_tail or result.stderr or result.stdout_tail or result.stdout
        lines = [f"the command {ending} (fault: {result.fault})", result.message, output[-2000:].strip()]
        super().__init__("\n".join(filter(None, lines)), result.error.hint if result.error else "")
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.result,)


def error_from(reply: models.Error) -> BulkheadError:
    error = BulkheadError._by_code.get(reply.code, BulkheadError)(reply.message, reply.hint, reply.step)
    error.code = reply.code
    return error


def checked(result: models.Result, check: bool) -> models.Result:
    if check and not result.ok:
        raise CommandFailed(result)
    return result
