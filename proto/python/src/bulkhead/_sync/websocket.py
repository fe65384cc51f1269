# Generated from _async/websocket.py by `make generate`. DO NOT EDIT.
"""The client's side of a WebSocket (RFC 6455), on a connection that httpx has upgraded."""

import base64
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpcore

from .._endpoint import Endpoint
from .._request import Request
from .runtime import Lock
from .transport import Transport

MAX_DATA = 256 << 10
"""The most that the supervisor takes in one message."""

_TEXT, _BINARY, _CLOSE, _PING, _PONG = 0x1, 0x2, 0x8, 0x9, 0xA
_FINAL = _MASKED = 0x80
_LENGTH_16, _LENGTH_64 = 126, 127


class WebSocket:
    def __init__(self, stream: httpcore.NetworkStream, endpoint: Endpoint) -> None:
        self._stream, self._endpoint = stream, endpoint
        self._received = bytearray()
        self._writing = Lock()

    def send(self, message: bytes | str) -> None:
        (self._send_frame(_TEXT, message.encode()) if isinstance(message, str) else self._send_frame(_BINARY, message))

    def receive(self) -> bytes | str | None:
        """Return the next message, or None once the server has closed the socket."""
        kind, message = 0, b""
        while True:
            first, length = self._read(2)
            if length >= _LENGTH_16:
                length = int.from_bytes(self._read(2 if length == _LENGTH_16 else 8), "big")
            opcode, payload = first & 0xF, self._read(length)
            if opcode == _CLOSE:
                return None
            if opcode == _PING:
                self._send_frame(_PONG, payload)
            elif opcode != _PONG:
                kind, message = kind or opcode, message + payload
                if first & _FINAL:
                    return message.decode() if kind == _TEXT else message

    def _read(self, count: int) -> bytes:
        while len(self._received) < count:
            try:
                data = self._stream.read(MAX_DATA)
            except httpcore.NetworkError as cause:
                raise self._endpoint.unreachable(cause) from cause
            if not data:
                raise self._endpoint.unreachable(EOFError("the stream broke off"))
            self._received += data
        data = bytes(self._received[:count])
        del self._received[:count]
        return data

    def _send_frame(self, opcode: int, payload: bytes) -> None:
        size, mask = len(payload), os.urandom(4)
        if size < _LENGTH_16:
            header = struct.pack("!BB", _FINAL | opcode, _MASKED | size)
        elif size < 1 << 16:
            header = struct.pack("!BBH", _FINAL | opcode, _MASKED | _LENGTH_16, size)
        else:
            header = struct.pack("!BBQ", _FINAL | opcode, _MASKED | _LENGTH_64, size)
        masked = int.from_bytes(payload, "big") ^ int.from_bytes((mask * (size // 4 + 1))[:size], "big")
        try:
            with self._writing:
                self._stream.write(header + mask + masked.to_bytes(size, "big"))
        except httpcore.NetworkError as cause:
            raise self._endpoint.unreachable(cause) from cause


@contextmanager
def connect(transport: Transport, request: Request[Any]) -> Iterator[WebSocket]:
    key = base64.b64encode(os.urandom(16)).decode()
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": key}
    with transport.attempt(request, headers=upgrade) as response:
        yield WebSocket(response.extensions["network_stream"], transport.endpoint)
