"""Sizes, durations, times and lists, as people write them."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta, timezone
from typing import TypeAlias

from .errors import InvalidRequest

Size: TypeAlias = int | str
"""Bytes, or text such as "512m", "512MiB" or "1.5G". All units are binary."""
Duration: TypeAlias = float | str | timedelta
"""Seconds, or text such as "90s", "1h30m" or "7d"."""
Time: TypeAlias = datetime | Duration
"""A time, which is local if it has no zone, or how long ago it was."""
Strings: TypeAlias = str | Iterable[str]
"""One string, or several."""
Labels: TypeAlias = Mapping[str, object] | Strings
"""Labels to match: a mapping, or strings of the form KEY or KEY=VALUE."""

_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)\s*"
_SIZE = re.compile(_NUMBER + r"(?:([kmgt])i?)?b?")
_DURATION_PART = re.compile(_NUMBER + r"(ms|s|m|h|d|$)\s*")
_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86400}


def size_bytes(size: Size | None) -> int | None:
    if not isinstance(size, str):
        return None if size is None else int(size)
    if not (match := _SIZE.fullmatch(size.strip().lower())):
        raise InvalidRequest(f"cannot read {size!r} as a size", 'write it like "512m" or "1.5GiB", or as a number of bytes')
    return int(float(match[1]) * (1 << 10 * " kmgt".index(match[2] or " ")))


def seconds(duration: Duration) -> float:
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    if not isinstance(duration, str):
        if math.isfinite(duration):
            return duration
    elif (text := duration.strip().lower()) and not _DURATION_PART.sub("", text):
        return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(text))
    raise InvalidRequest(f"cannot read {duration!r} as a duration", 'write it like "90s" or "1h30m", or as a number of seconds')


def millis(duration: Duration | None) -> int | None:
    """Round up, because to the supervisor a timeout of zero is none at all."""
    return None if duration is None else math.ceil(round(seconds(duration) * 1000, 6))


def moment(time: Time | None) -> datetime | None:
    if time is None or isinstance(time, datetime):
        return time
    return datetime.now(timezone.utc) - timedelta(seconds=seconds(time))


def strings(values: Strings | None) -> list[str] | None:
    if values is None:
        return None
    return [values] if isinstance(values, str) else list(values)


def string_values(mapping: Mapping[str, object] | None) -> dict[str, str] | None:
    return None if mapping is None else {key: str(value) for key, value in mapping.items()}


def selectors(labels: Labels | None) -> list[str] | None:
    return [f"{key}={value}" for key, value in labels.items()] if isinstance(labels, Mapping) else strings(labels)
