"""A WebSocket on an HTTP connection of ours. The `websockets` library does the handshake and the frames.

The handshake reaches its route as an ordinary GET, so it has passed the gate, and can be refused like any request.
After `accept` the same `Connection` carries the frames, and so its rules for slow readers still hold. As with
server-sent events, messages gather until `flush`, which writes them to the socket at once and not through ASGI.
"""

import asyncio
from collections import deque

from fastapi import Request
from websockets import http11
from websockets.datastructures import Headers
from websockets.frames import DATA_OPCODES, CloseCode, Frame
from websockets.protocol import OPEN, SEND_EOF
from websockets.server import ServerProtocol

from runtime import limits
from runtime.errors import ApiError, client_left
from runtime.transport.connection import TOO_LARGE_TO_COPY
from runtime.transport.exchange import Exchange

_MOST_UNREAD_MESSAGES = 2
_LONG_TEXT_FRAME = b"\x81\x7f"
"""How a frame starts that holds a whole text message, and has its length in the next eight bytes (RFC 6455, 5.2)."""


class WebSocket:
    def __init__(self, exchange: Exchange) -> None:
        self._event_loop = asyncio.get_running_loop()
        self.closed: asyncio.Future[None] = self._event_loop.create_future()
        """Done when no more can be sent, whichever side ended it."""
        self._exchange = exchange
        self._connection = exchange.connection
        self._protocol = ServerProtocol(state=OPEN, max_size=exchange.settings.max_body_mb << 20)
        self._fragments = bytearray()
        self._messages: deque[bytes] = deque()
        self._has_news = asyncio.Event()
        self._upload_deadline: float | None = None
        self._timer: asyncio.TimerHandle | None = None

    def accept(self, request: Request) -> None:
        """Raises if the request is no valid handshake."""
        handshake = http11.Request(request.url.path, Headers(request.headers.items()))
        reply = self._protocol.accept(handshake)  # No extension is agreed: compressing each token would cost too much.
        if reply.status_code == 426:
            raise ApiError(426, "upgrade_required", "a GET here has to open a WebSocket; otherwise use POST")
        if reply.status_code != 101:
            raise ApiError(400, "invalid_handshake", bytes(reply.body).decode().strip()[:400])
        if self._connection.lost.done():
            raise client_left()
        reply.headers["x-request-id"] = self._exchange.caller.request_id
        self._connection.switch_protocol(reply.serialize(), self._on_data)
        self._connection.lost.add_done_callback(self._on_lost)
        self._check_later()

    async def receive(self) -> bytes | None:
        """The next message, or None once the socket is closed."""
        await asyncio.sleep(0)  # One read may hold thousands of messages, and other streams must not wait for them all.
        while not (self._messages or self.closed.done()):
            self._has_news.clear()
            await self._has_news.wait()
        if self.closed.done():
            return None
        if len(self._messages) == _MOST_UNREAD_MESSAGES:
            self._connection.flow.resume_reading()
        return self._messages.popleft()

    def send(self, text: bytes) -> None:
        if not self.closed.done():
            self._protocol.send_text(text)

    def send_in_parts(self, parts: list[bytes | memoryview]) -> None:
        """One message. The library would copy it twice, so a large one is framed here, and written at once."""
        size = sum(map(len, parts))
        if size < TOO_LARGE_TO_COPY:
            self.send(b"".join(parts))
        elif not self.closed.done():
            self.flush()
            self._connection.write_uncopied([_LONG_TEXT_FRAME + size.to_bytes(8, "big"), *parts])

    def flush(self) -> None:
        if frames := self._protocol.data_to_send():
            self._connection.write(frames)

    def close(self, code: CloseCode, reason: str) -> None:
        if not self.closed.done():
            self._protocol.send_close(code, reason)
            self.flush()
            self._mark_closed()

    def _on_data(self, data: bytes) -> None:
        protocol = self._protocol
        protocol.receive_data(data)
        for frame in protocol.events_received():
            if isinstance(frame, Frame) and frame.opcode in DATA_OPCODES and not self.closed.done():
                self._on_fragment(frame)
        self._pace_upload(len(data))
        answers = protocol.data_to_send()
        if answers:
            self._connection.write(answers)
        if protocol.state is not OPEN:
            self._mark_closed()
        if SEND_EOF in answers:
            self._connection.end_writing()

    def _on_fragment(self, frame: Frame) -> None:
        if not frame.fin:
            self._fragments += frame.data
            return
        self._messages.append(b"".join([self._fragments, frame.data]))
        self._fragments.clear()
        self._upload_deadline = None
        self._has_news.set()
        if len(self._messages) >= _MOST_UNREAD_MESSAGES:
            self._connection.flow.pause_reading()

    def _pace_upload(self, size: int) -> None:
        """As for a body, an upload starts with some seconds in hand, and each byte earns it more."""
        if not (self._fragments or self._protocol.reader.buffer):
            self._upload_deadline = None
            return
        latest = self._event_loop.time() + limits.MAX_STALLED_SECONDS
        earned = size / limits.MIN_UPLOAD_BYTES_PER_SECOND
        self._upload_deadline = min((self._upload_deadline or latest) + earned, latest)

    def _check_later(self) -> None:
        seconds = self._exchange.settings.keep_alive_seconds / 2
        self._timer = self._event_loop.call_later(seconds, self._check, self._connection.streamed_bytes)

    def _check(self, streamed_before: int) -> None:
        """Pings keep proxies from closing a quiet socket. A client that is busy with a tool need not answer them."""
        if self._connection.flow.read_paused:
            self._upload_deadline = None  # The wait is ours.
        if self._upload_deadline and self._event_loop.time() > self._upload_deadline:
            self.close(CloseCode.POLICY_VIOLATION, "the message's upload is too slow")
            return
        if self._connection.streamed_bytes == streamed_before:
            self._protocol.send_ping(b"")
            self.flush()
        self._check_later()

    def _mark_closed(self) -> None:
        """The client has some time to read what is left, and to close its side."""
        if self.closed.done():
            return
        self.closed.set_result(None)
        self._has_news.set()
        self._messages.clear()
        self._connection.flow.resume_reading()
        if self._timer:
            self._timer.cancel()
        self._timer = self._event_loop.call_later(limits.MAX_STALLED_SECONDS, self._connection.transport.close)

    def _on_lost(self, _: asyncio.Future[None]) -> None:
        self._mark_closed()
        if self._timer:
            self._timer.cancel()
        # The library's parser is a generator that refers to it. That cycle would keep a half-read message for hours.
        self._protocol.parser.close()
        self._protocol.reader.discard()
