"""What a stream yields."""

from dataclasses import dataclass

from . import models


@dataclass(frozen=True)
class Output:
    """A piece of a command's output."""

    stream: models.Stream
    """Either "stdout" or "stderr"."""
    data: bytes
    text: str
    """The data as UTF-8. A character that is split between two pieces is in the second."""
    skipped_bytes: int = 0
    """How much before this piece was no longer kept. Only a reader that attaches or reconnects can miss any."""
