"""A streaming client that does next to nothing until a reply has ended, so that it disturbs no measurement."""

import asyncio
import re
import time
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

import orjson
from websockets.frames import Frame, Opcode
from websockets.protocol import CLIENT, OPEN, Protocol

Api = Literal["chat", "responses", "websocket", "messages"]
Json = dict[str, Any]
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
_TIMEOUT = 900
_HANDSHAKE = (
    "GET /v1/responses HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)
_LAST_EVENT = re.compile(rb'\{"type":"(?:error|response\.(?:completed|incomplete|failed))"')


def encode_request(url: str, api: Api, turns: list[tuple[str, str]], tool: Json | None = None, **more: object) -> bytes:
    """For a `Stream`. On a WebSocket it is one frame, for a `Socket`."""
    messages = [{"role": role, "content": text} for role, text in turns]
    body: Json = {"messages": messages} if api in ("chat", "messages") else {"input": messages, "store": False}
    if tool:
        body["tools"] = [_declared(api, tool)]
    body = {"model": "gpt-oss"} | body | more
    if api == "websocket":
        return Frame(Opcode.TEXT, orjson.dumps({"type": "response.create"} | body)).serialize(mask=True)
    payload = orjson.dumps({"stream": True} | body)
    head = f"POST {PATHS[api]} HTTP/1.1\r\nHost: {urlsplit(url).netloc}\r\nConnection: close\r\n"
    return f"{head}Content-Type: application/json\r\nContent-Length: {len(payload)}\r\n\r\n".encode() + payload


def _declared(api: Api, tool: Json) -> Json:
    if api == "chat":
        return {"type": "function", "function": tool}
    if api == "responses":
        return {"type": "function"} | tool
    # Without eager streaming the input would come in one piece, which costs less than it does on the other APIs.
    fields = {"input_schema": tool["parameters"], "eager_input_streaming": True}
    return {"name": tool["name"], "description": tool["description"]} | fields


@dataclass
class Stream(asyncio.Protocol):
    sent_at: float = 0
    reads: list[tuple[float, bytes]] = field(default_factory=list)
    closed: asyncio.Event = field(default_factory=asyncio.Event)

    def data_received(self, data: bytes) -> None:
        self.reads.append((time.monotonic(), data))

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()

    async def run(self, url: str, request: bytes) -> "Stream":
        """Cancelling this closes the connection."""
        address = urlsplit(url)
        assert address.hostname and address.port
        transport, _ = await asyncio.get_running_loop().create_connection(lambda: self, address.hostname, address.port)
        try:
            self.sent_at = time.monotonic()
            transport.write(request)
            await asyncio.wait_for(self.closed.wait(), _TIMEOUT)
        finally:
            transport.close()
        return self

    def body(self) -> bytes:
        head, _, rest = b"".join(data for _, data in self.reads).partition(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), head + rest[:400]
        # JSON has no raw carriage return, so each one here belongs to the chunked encoding.
        return re.sub(rb"(?:^|\r\n)[0-9a-fA-F]+\r\n", b"", rest) if b"chunked" in head else rest

    def events(self) -> list[Json]:
        return [orjson.loads(line[5:]) for line in self.body().split(b"\n") if line.startswith(b"data: {")]

    def deltas(self) -> list[str]:
        """Each piece of reasoning, text or arguments, on any API."""
        return [delta for event in self.events() if (delta := _delta(event))]

    def times_of(self, text: bytes) -> list[float]:
        """When each occurrence of the text arrived."""
        return [when for when, data in self.reads for _ in range(data.count(text))]


class SocketReply(Stream):
    """One response on a WebSocket. Its frames are not parsed until its last event has begun."""

    _is_ending = False
    _tail = b""

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._is_ending = self._is_ending or bool(_LAST_EVENT.search(self._tail + data))
        self._tail = (self._tail + data)[-40:]
        if self._is_ending and any(map(_LAST_EVENT.match, self._messages()[-1:])):
            self.closed.set()

    def events(self) -> list[Json]:
        events = [orjson.loads(message) for message in self._messages()]
        assert events and events[-1]["type"] == "response.completed", events[-1:]
        return events

    def _messages(self) -> list[bytes]:
        parser = Protocol(CLIENT, state=OPEN, max_size=None)
        parser.receive_data(b"".join(data for _, data in self.reads))
        frames = [event for event in parser.events_received() if isinstance(event, Frame)]
        return [bytes(frame.data) for frame in frames if frame.opcode is Opcode.TEXT]


class Socket(asyncio.Protocol):
    """A WebSocket that takes one request at a time. It is an asynchronous context manager."""

    def __init__(self, url: str) -> None:
        self._address = urlsplit(url)
        self._accepted: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._reply = SocketReply()

    async def __aenter__(self) -> "Socket":
        host, port = self._address.hostname, self._address.port
        assert host and port
        self._transport, _ = await asyncio.get_running_loop().create_connection(lambda: self, host, port)
        self._transport.write((_HANDSHAKE % self._address.netloc).encode())
        head = await asyncio.wait_for(self._accepted, _TIMEOUT)
        assert head.startswith(b"HTTP/1.1 101") and head.endswith(b"\r\n\r\n"), head
        return self

    async def __aexit__(self, *_: object) -> None:
        self._transport.close()

    async def ask(self, request: bytes) -> Stream:
        self._reply = SocketReply(sent_at=time.monotonic())
        self._transport.write(request)
        await asyncio.wait_for(self._reply.closed.wait(), _TIMEOUT)
        return self._reply

    def data_received(self, data: bytes) -> None:
        if self._accepted.done():
            self._reply.data_received(data)
        else:
            self._accepted.set_result(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._reply.connection_lost(exc)


def _delta(event: Json) -> str:
    if event.get("type") == "content_block_delta":
        return "".join(event["delta"].get(field, "") for field in ("thinking", "text", "partial_json"))
    if event.get("type") == "message_delta":
        return ""
    if not event.get("choices"):
        return str(event.get("delta", ""))
    delta = event["choices"][0]["delta"]
    arguments = (call["function"].get("arguments") for call in delta.get("tool_calls") or ())
    texts = (delta.get("reasoning") or delta.get("reasoning_content"), delta.get("content"), *arguments)
    return "".join(filter(None, texts))
