"""Reads the values of a Compose file, and names the key of one that is wrong."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([kmgt]?)i?b?", re.IGNORECASE)
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class ComposeError(ValueError):
    """A configuration is malformed, or asks for something that a sandbox cannot do."""


@dataclass(frozen=True)
class Value:
    """A part of a Compose file. Its scalars are strings, and a key that is absent is None."""

    raw: object
    path: str = ""

    def __getitem__(self, key: str) -> Value:
        return Value(self._mapping().get(key), f"{self.path}.{key}" if self.path else key)

    def error(self, problem: str) -> ComposeError:
        return ComposeError(f"{self.path or 'the file'}: {problem}")

    def _mapping(self) -> Mapping[str, object]:
        if self.raw is None:
            return {}
        if not isinstance(self.raw, Mapping):
            raise self.error("must be a mapping")
        return self.raw

    def fields(self) -> dict[str, Value]:
        return {key: self[key] for key in self._mapping()}

    def entries(self) -> list[Value]:
        """Returns a list's items. Any other value stands for a list of one."""
        items = self.raw if isinstance(self.raw, list) else [] if self.raw is None else [self.raw]
        return [Value(item, self.path) for item in items]

    def named(self) -> dict[str, Value]:
        """Reads a list of names, or a mapping from each name to its options."""
        if isinstance(self.raw, list):
            return {name: Value(None, f"{self.path}.{name}") for name in self.texts()}
        return self.fields()

    def pairs(self) -> dict[str, str | None]:
        """Reads a mapping, or a list of KEY=VALUE. A key alone has the value None."""
        if isinstance(self.raw, list):
            parts = (text.partition("=") for text in self.texts())
            return {key: value if equals else None for key, equals, value in parts}
        return {key: None if value.raw is None else value.text() for key, value in self.fields().items()}

    def text(self) -> str:
        if not isinstance(self.raw, str | None):
            raise self.error("must be one value, not a list or a mapping")
        return self.raw or ""

    def texts(self) -> list[str]:
        return [entry.text() for entry in self.entries()]

    def words(self) -> list[str] | None:
        """Reads a command. Compose splits a string as a shell would, but runs no shell."""
        if not isinstance(self.raw, str):
            return None if self.raw is None else self.texts()
        try:
            return shlex.split(self.raw)
        except ValueError as error:
            raise self.error(f"cannot be split into words: {error}") from None

    def switch(self) -> bool:
        on = _SWITCHES.get(self.text().lower() or "false")
        if on is None:
            raise self.error(f"must be true or false, not {self.raw!r}")
        return on

    def number(self) -> float | None:
        if not self.text():
            return None
        if not re.fullmatch(r"\d*\.?\d+", self.text()):
            raise self.error(f"must be a number that is not negative, not {self.raw!r}")
        return float(self.text())

    def size(self) -> int | None:
        if not self.text():
            return None
        if not (match := _SIZE.fullmatch(self.text())):
            raise self.error(f"must be a size such as 512m or 2gb, not {self.raw!r}")
        return int(float(match[1]) * (1 << 10 * " kmgt".index(match[2].lower() or " ")))

    def asks_for_nothing(self) -> bool:
        """Reports whether the value is empty or off, as `privileged: false` is."""
        return not self.raw or (isinstance(self.raw, str) and _SWITCHES.get(self.raw.lower()) is False)
