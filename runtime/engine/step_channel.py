"""Carries steps from the schedulers over a plain socket. ZeroMQ would wake a thread of its own at each end."""

import asyncio
import contextlib
import functools
import pickle
import socket
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from runtime.engine.step import Step

_SIZE_BYTES = 4


class StepWriter:
    """It connects on first use: there are no steps before the front end, which sends the requests, listens."""

    def __init__(self, endpoint: str) -> None:
        """`endpoint` is ZeroMQ's `ipc://PATH` or, where ranks on other nodes send, `tcp://HOST:PORT`."""
        self._address = urlsplit(endpoint)

    def write(self, step: Step) -> None:
        data = pickle.dumps(step, pickle.HIGHEST_PROTOCOL)
        self._socket.sendall(len(data).to_bytes(_SIZE_BYTES) + data)

    @functools.cached_property
    def _socket(self) -> socket.socket:
        if self._address.scheme == "ipc":
            (connection := socket.socket(socket.AF_UNIX)).connect(self._address.path)
        else:
            connection = socket.create_connection((self._address.hostname, self._address.port or 0))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return connection


async def listen_for_steps(endpoint: str, on_step: Callable[[Step], None]) -> asyncio.Server:
    async def read(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                size = int.from_bytes(await reader.readexactly(_SIZE_BYTES))
                on_step(pickle.loads(await reader.readexactly(size)))
                await asyncio.sleep(0)  # One step a turn keeps the loop serving when it has fallen behind.

    address = urlsplit(endpoint)
    if address.scheme != "ipc":
        return await asyncio.start_server(read, address.hostname, address.port)
    Path(address.path).unlink(missing_ok=True)  # noqa: ASYNC240  SGLang reserves the name with an empty file.
    return await asyncio.start_unix_server(read, address.path)
