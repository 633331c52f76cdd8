"""uvicorn's HTTP protocol, extended so that a stream can write to its socket from a plain callback.

Through ASGI each token would wake a task and pass every middleware's `send`. It also bounds what one client can
make the server buffer, in either direction, and lets a route take the connection over for a WebSocket.
"""

import asyncio
from collections.abc import Callable
from typing import cast

import httptools
from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from runtime import limits

_SCOPE_KEY = "descant.connection"
TOO_LARGE_TO_COPY = 1 << 20
_CHECK_SECONDS = 1.0
_CHECKS_FALLING_BEHIND = 3


class Connection(HttpToolsProtocol):
    __slots__ = ("streamed_bytes", "transport")  # Every token needs these, and a lookup in the large dict is slow.

    lost: asyncio.Future[None]
    streamed_bytes: int
    was_dropped = False
    is_switched = False
    _on_switched_data: Callable[[bytes], None] | None = None
    _head_bytes = 0
    _head_timeout: asyncio.TimerHandle | None = None
    _backlog_check: asyncio.TimerHandle | None = None

    @staticmethod
    def of(scope: Scope) -> "Connection":
        return cast(Connection, scope[_SCOPE_KEY])

    def write_chunk(self, pieces: list[bytes]) -> None:
        """Only between the head of a chunked response and its end, which both go through ASGI."""
        if self.transport.is_closing():
            return
        size = len(pieces[0]) if len(pieces) == 1 else sum(map(len, pieces))
        self.streamed_bytes += size
        if size < TOO_LARGE_TO_COPY:
            self.transport.write(b"%x\r\n%b\r\n" % (size, b"".join(pieces)))
        else:
            self.transport.writelines([b"%x\r\n" % size, *pieces, b"\r\n"])

    def switch_protocol(self, reply: bytes, on_data: Callable[[bytes], None]) -> None:
        """Sends a 101 reply. From then on, all that arrives goes to `on_data`, and `write` answers it."""
        self.is_switched = True
        self._on_switched_data = on_data
        self.cycle.response_started = self.cycle.response_complete = True  # Or uvicorn would send a reply of its own.
        self.flow.resume_reading()
        self.write([reply])

    def write(self, pieces: list[bytes]) -> None:
        """Only after `switch_protocol`."""
        if not self.transport.is_closing():
            data = b"".join(pieces)
            self.streamed_bytes += len(data)
            self.transport.write(data)

    def write_uncopied(self, pieces: list[bytes | memoryview]) -> None:
        """The same, for pieces that are too large to copy."""
        if not self.transport.is_closing():
            self.streamed_bytes += sum(map(len, pieces))
            self.transport.writelines(pieces)

    def end_writing(self) -> None:
        """A full close while the client is still sending would reset the connection, and lose what it has not read."""
        if self.transport.can_write_eof() and not self.transport.is_closing():
            self.transport.write_eof()
        else:
            self.transport.close()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.lost = self.loop.create_future()
        self.streamed_bytes = 0
        # uvicorn starts this timer only after a reply, so a client that never sent a byte would stay for ever.
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_checking()
        self._stop_waiting_for_head()
        self._unset_keepalive_if_required()
        self.lost.set_result(None)
        self._on_switched_data = None
        # What uvicorn keeps of the last request refers to this connection. That cycle would wait for a full collection.
        self.cycle = self.scope = None  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        if self._on_switched_data:
            self._on_switched_data(data)
            return
        self._unset_keepalive_if_required()
        self._head_bytes += len(data)
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as offer:
            if self._should_upgrade():
                self._decline_upgrade(data[offer.args[0] :])
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        else:
            if self._head_bytes > limits.MAX_HEAD_BYTES:  # httptools would buffer any amount.
                self.send_400_response(f"The request's headers are larger than {limits.MAX_HEAD_BYTES >> 20} MiB.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        cast(Scope, self.scope)[_SCOPE_KEY] = self
        self._stop_waiting_for_head()
        if not self.cycle or self.cycle.response_complete:  # Behind a running request, reading may be paused.
            self._head_timeout = self.loop.call_later(limits.MAX_STALLED_SECONDS, self.transport.close)

    def on_headers_complete(self) -> None:
        self._stop_waiting_for_head()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()
        if not self.pipeline:
            self.flow.resume_reading()  # A large body leaves reading paused, and a disconnect would go unseen.

    def pause_writing(self) -> None:
        super().pause_writing()
        self._check_backlog(self.transport.get_write_buffer_size(), self.streamed_bytes, stalled=-1, behind=0)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop_checking()

    def _should_upgrade(self) -> bool:
        """Keeps uvicorn from starting on the request, which `_decline_upgrade` reads anew.

        A WebSocket's handshake has no body, so it goes to its route as it is.
        """
        offers = [value.lower() for name, value in self.headers if name == b"upgrade"]
        is_handshake = offers == [b"websocket"] and self.parser.get_method() == b"GET"
        return bool(offers) and not is_handshake

    def _decline_upgrade(self, rest: bytes) -> None:
        """httptools skips the body of a request that offers an upgrade, as each one from Java's HttpClient does."""
        start = b"%b %b HTTP/1.1\r\n" % (self.parser.get_method(), self.url)
        headers = b"".join(b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade")
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(start + headers + b"\r\n" + rest)

    def _check_backlog(self, last_backlog: int, last_streamed: int, stalled: int, behind: int) -> None:
        """Drops a client that reads nothing, or that is far behind and losing ground. One large event is neither."""
        backlog = self.transport.get_write_buffer_size()
        has_read = backlog - last_backlog < self.streamed_bytes - last_streamed
        stalled = 0 if has_read else stalled + 1
        behind = behind + 1 if backlog > max(last_backlog, limits.MAX_UNREAD_BYTES) else 0
        if stalled * _CHECK_SECONDS >= limits.MAX_STALLED_SECONDS or behind >= _CHECKS_FALLING_BEHIND:
            self.was_dropped = True
            self.transport.abort()
        else:
            state = backlog, self.streamed_bytes, stalled, behind
            self._backlog_check = self.loop.call_later(_CHECK_SECONDS, self._check_backlog, *state)

    def _stop_checking(self) -> None:
        if self._backlog_check:
            self._backlog_check.cancel()

    def _stop_waiting_for_head(self) -> None:
        if self._head_timeout:
            self._head_timeout.cancel()
