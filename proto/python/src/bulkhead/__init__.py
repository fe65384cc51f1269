"""The client of Bulkhead, which runs untrusted commands in sandboxes.

    with bulkhead.Client() as client, client.create("python:3.13", memory="2g", network="none") as box:
        box.files.write("hello.py", "print('hello')")
        print(box.exec("python hello.py").stdout)

`AsyncClient` is the same with await. Replies are the classes in `bulkhead.models`.
"""

from . import errors, models
from ._async.client import AsyncClient
from ._async.commands import AsyncCommand, AsyncStream
from ._async.files import AsyncFiles
from ._async.ports import AsyncConnection
from ._async.sandbox import AsyncSandbox
from ._async.sessions import AsyncSession
from ._async.watches import AsyncWatch
from ._options import CreateOptions, ExecOptions, LimitOptions, LogOptions, ReplayOptions
from ._output import Output
from ._sync.client import Client
from ._sync.commands import Command, Stream
from ._sync.files import Files
from ._sync.ports import Connection
from ._sync.sandbox import Sandbox
from ._sync.sessions import Session
from ._sync.watches import Watch
from .errors import *  # noqa: F403
from .models import Result

__all__ = [
    "AsyncClient",
    "AsyncCommand",
    "AsyncConnection",
    "AsyncFiles",
    "AsyncSandbox",
    "AsyncSession",
    "AsyncStream",
    "AsyncWatch",
    "Client",
    "Command",
    "Connection",
    "CreateOptions",
    "ExecOptions",
    "Files",
    "LimitOptions",
    "LogOptions",
    "Output",
    "ReplayOptions",
    "Result",
    "Sandbox",
    "Session",
    "Stream",
    "Watch",
    "errors",
    "models",
]
__all__ += errors.__all__
