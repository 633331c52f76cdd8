"""Carries steps from the schedulers over a plain socket. ZeroMQ would wake a thread of its own at each end.

Each step is its size and then MessagePack, which can hold nothing but data. An endpoint is ZeroMQ's `ipc://PATH` or,
where ranks on other nodes send, `tcp://HOST:PORT`.
"""

import asyncio
import functools
import ipaddress
import socket
from collections.abc import Callable, Collection
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from runtime.engine.step import Step
from runtime.telemetry.logs import log, notice_once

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

    loop = asyncio.get_running_loop()
    if address.scheme != "ipc":
        assert address.port
        return await loop.create_server(lambda: _StepReader(on_step, allowed), address.hostname, address.port)
    Path(address.path).unlink(missing_ok=True)  # noqa: ASYNC240  SGLang reserves the name with an empty file.
    return await loop.create_unix_server(lambda: _StepReader(on_step, ()), address.path)


class _StepReader(asyncio.Protocol):
    """A protocol and not a stream, so that a step is handled as it is read, with no task to wake."""

    def __init__(self, on_step: Callable[[Step], None], allowed_peers: Collection[object]) -> None:
        self._on_step = on_step
        self._allowed_peers = allowed_peers
        self._decode = msgspec.msgpack.Decoder(Step).decode
        self._unread = bytearray()
        self._is_behind = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._transport = transport
        if not self._allowed_peers:
            return
        peer = transport.get_extra_info("peername")[0]
        if ipaddress.ip_address(peer) not in self._allowed_peers:
            notice_once(f"{peer} connected to the engine's socket, and is not in SGLANG_ZMQ_ALLOWED_PEERS")
            transport.close()

    def data_received(self, data: bytes) -> None:
        self._unread += data
        if not self._is_behind:
            self._read_step()

    def _read_step(self) -> None:
        """One step for each turn of the event loop, which keeps that serving when it has fallen behind."""
        try:
            step = self._take_step()
        except msgspec.DecodeError as error:
            log.error("A peer of the engine's socket was dropped for sending what is no step: %s", error)
            self._transport.close()
            return
        has_more = step is not None and bool(self._unread)
        if has_more:
            self._transport.pause_reading()
            asyncio.get_running_loop().call_soon(self._read_step)
        elif self._is_behind:
            self._transport.resume_reading()
        self._is_behind = has_more
        if step is not None:
            self._on_step(step)

    def _take_step(self) -> Step | None:
        """None until the whole of it has come."""
        if len(self._unread) < _SIZE_BYTES:
            return None
        size = int.from_bytes(self._unread[:_SIZE_BYTES])
        if size > _LARGEST_STEP:
            raise msgspec.DecodeError(f"it claims {size} bytes")
        end = _SIZE_BYTES + size
        if len(self._unread) < end:
            return None
        step = self._decode(self._unread[_SIZE_BYTES:end])
        del self._unread[:end]
        return step
