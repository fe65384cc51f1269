"""The blocking counterparts of the functions in _async/runtime.py."""

from collections.abc import Callable, Iterable, Iterator
from threading import Lock
from time import sleep
from typing import ParamSpec, TypeAlias, TypeVar

__all__ = ["Chunks", "Lock", "iterate", "run_blocking", "sleep", "uninterrupted"]

P = ParamSpec("P")
T = TypeVar("T")

Chunks: TypeAlias = Iterable[bytes]


def iterate(chunks: Chunks) -> Iterator[bytes]:
    return iter(chunks)


def run_blocking(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    return function(*args, **kwargs)


def uninterrupted(work: Callable[[], object]) -> None:
    """Run work. A second Ctrl-C does interrupt it, because whoever presses that wants the program to end."""
    work()
