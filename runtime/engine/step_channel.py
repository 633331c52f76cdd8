"""Carries steps from the schedulers over a plain socket. ZeroMQ would wake a thread of its own at each end.

Each step is its size and then MessagePack, which can hold nothing but data. An endpoint is ZeroMQ's `ipc://PATH` or,
where ranks on other nodes send, `tcp://HOST:PORT`.
"""

import asyncio
import contextlib
import functools
import ipaddress
import socket
from collections.abc import Callable, Collection
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from runtime.engine.step import Step
from runtime.logs import log, notice_once

_SIZE_BYTES = 4
_LARGEST_STEP = 256 << 20


class StepWriter:
    """It connects on first use: there are no steps before the front end, which sends the requests, listens."""

    def __init__(self, endpoint: str, source_ip: str | None = None) -> None:
        """`source_ip` is the address to connect from, on a host that has several."""
        self._address = urlsplit(endpoint)
        self._source_ip = source_ip
        self._encode = msgspec.msgpack.Encoder().encode

    def write(self, step: Step) -> None:
        data = self._encode(step)
        self._socket.sendall(len(data).to_bytes(_SIZE_BYTES) + data)

    @functools.cached_property
    def _socket(self) -> socket.socket:
        if self._address.scheme == "ipc":
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(self._address.path)
            return connection
        host = self._address.hostname or ""
        # As in SGLang, a source is left out where it is of the other IP version, and so can't reach the host.
        is_usable = self._source_ip and (":" in self._source_ip) == (":" in host)
        source = (str(self._source_ip), 0) if is_usable else None
        connection = socket.create_connection((host, self._address.port or 0), source_address=source)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return connection


async def listen_for_steps(
    endpoint: str, on_step: Callable[[Step], None], allowed_peers: Collection[str] = ()
) -> asyncio.Server:
    """Over TCP, only `allowed_peers` may send. With none listed, any may."""
    address = urlsplit(endpoint)
    allowed = {ipaddress.ip_address(peer) for peer in allowed_peers}

    async def read_from_allowed(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = writer.get_extra_info("peername")[0]
        if allowed and ipaddress.ip_address(peer) not in allowed:
            notice_once(f"{peer} connected to the engine's socket, and is not in SGLANG_ZMQ_ALLOWED_PEERS")
            writer.close()
        else:
            await _read_steps(on_step, reader, writer)

    if address.scheme != "ipc":
        return await asyncio.start_server(read_from_allowed, address.hostname, address.port)
    Path(address.path).unlink(missing_ok=True)  # noqa: ASYNC240  SGLang reserves the name with an empty file.
    return await asyncio.start_unix_server(functools.partial(_read_steps, on_step), address.path)


async def _read_steps(
    on_step: Callable[[Step], None], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    decode = msgspec.msgpack.Decoder(Step).decode
    with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        try:
            while True:
                size = int.from_bytes(await reader.readexactly(_SIZE_BYTES))
                if size > _LARGEST_STEP:
                    raise msgspec.DecodeError(f"it claims {size} bytes")
                on_step(decode(await reader.readexactly(size)))
                await asyncio.sleep(0)  # One step a turn keeps the loop serving when it has fallen behind.
        except msgspec.DecodeError as error:
            log.error("A peer of the engine's socket was dropped for sending what is no step: %s", error)
