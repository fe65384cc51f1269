# Generated from _async/ports.py by `make generate`. DO NOT EDIT.
"""Connections to ports in a sandbox."""

from .websocket import MAX_DATA, WebSocket


class Connection:
    """A TCP connection to a port on a sandbox's loopback."""

    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._ended = False

    def send(self, data: bytes) -> None:
        for start in range(0, len(data), MAX_DATA):
            self._socket.send(data[start : start + MAX_DATA])

    def send_eof(self) -> None:
        """Close this direction, and keep the other."""
        self._socket.send(b"")

    def receive(self) -> bytes:
        """Return the next bytes, or none at all once the other side has sent its last."""
        if not self._ended and (message := self._socket.receive()) and isinstance(message, bytes):
            return message
        self._ended = True
        return b""
