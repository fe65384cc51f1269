"""How JSON becomes the classes in models."""

import base64
import dataclasses
import functools
import re
import types
import typing
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

M = TypeVar("M", bound="Model")
R = TypeVar("R", bound="ResultBase")

Decoder = Callable[[Any], Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Model:
    """A reply, with the JSON's fields as attributes."""

    raw: dict[str, Any] = dataclasses.field(default_factory=dict, repr=False, compare=False)
    """The JSON itself, with any fields that this version does not know."""

    @classmethod
    def from_json(cls: type[M], raw: dict[str, Any]) -> M:
        known = _fields(typing.cast(type, cls))
        values = {known[key][0]: known[key][1](value) for key, value in raw.items() if key in known and value is not None}
        return cls(raw=raw, **values)


class ResultBase(Model):
    """What a result has beyond the JSON's fields."""

    @classmethod
    def from_json(cls: type[R], raw: dict[str, Any]) -> R:
        result = super().from_json(raw)
        if raw.get("encoding") != "base64":
            return result
        outputs = ("stdout", "stderr", "stdout_tail", "stderr_tail")
        texts: dict[str, Any] = {name: result._data(name).decode(errors="replace") for name in outputs}
        return dataclasses.replace(result, **texts)

    @property
    def ok(self) -> bool:
        """Whether the command exited with 0."""
        return self.raw.get("outcome") == "exited" and self.raw.get("exit_code") == 0

    @property
    def exit_status(self) -> int:
        """What `bulkhead exec` would exit with: the exit code, or a status from 124 up for an outcome without one."""
        if (code := self.raw.get("exit_code")) is not None:
            return int(code)
        reason = self.raw.get("error", {}).get("code", self.raw.get("outcome"))
        return {"timed_out": 124, "not_executable": 126, "program_not_found": 127, "canceled": 130}.get(reason, 125)

    @property
    def stdout_data(self) -> bytes:
        """Stdout as bytes. Those that are not UTF-8 survive only if the command ran with `binary=True`."""
        return self._data("stdout")

    @property
    def stderr_data(self) -> bytes:
        """Stderr as bytes, under the same condition."""
        return self._data("stderr")

    def _data(self, name: str) -> bytes:
        text: str = self.raw.get(name, "")
        return base64.b64decode(text) if self.raw.get("encoding") == "base64" else text.encode()


@functools.cache
def _fields(model: type) -> dict[str, tuple[str, Decoder]]:
    """Map each JSON key to its attribute, which ends in an underscore where the key is a Python keyword."""
    hints = typing.get_type_hints(model)
    return {name.rstrip("_"): (name, decoder(kind)) for name, kind in hints.items() if name != "raw"}


@functools.cache
def decoder(kind: Any) -> Decoder:
    """Return the function that turns a JSON value into one of the annotated type."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return decoder(arguments[0])
    if origin is list:
        return lambda items: list(map(decoder(arguments[0]), items or ()))
    if origin is dict:
        return lambda items: {key: decoder(arguments[1])(value) for key, value in items.items()}
    if kind is datetime:
        return _parse_time
    if isinstance(kind, type) and issubclass(kind, Model):
        return kind.from_json
    return lambda value: value


def _parse_time(text: str) -> datetime:
    # Python 3.10 reads neither a Z nor a fraction that has other than three or six digits.
    text = re.sub(r"\.(\d+)", lambda fraction: "." + fraction[1].ljust(6, "0")[:6], text)
    return datetime.fromisoformat(text.replace("Z", "+00:00"))
