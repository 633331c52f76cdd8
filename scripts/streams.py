"""A streaming client that does next to nothing until a reply has ended, so that it disturbs no measurement."""

import asyncio
import re
import time
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

import orjson

Api = Literal["chat", "responses"]
Json = dict[str, Any]
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses"}
_TIMEOUT = 900


def encode_request(url: str, api: Api, turns: list[tuple[str, str]], tool: Json | None = None, **more: object) -> bytes:
    messages = [{"role": role, "content": text} for role, text in turns]
    body: Json = {"messages": messages} if api == "chat" else {"input": messages, "store": False}
    if tool:
        body["tools"] = [{"type": "function"} | ({"function": tool} if api == "chat" else tool)]
    payload = orjson.dumps({"model": "gpt-oss", "stream": True} | body | more)
    head = f"POST {PATHS[api]} HTTP/1.1\r\nHost: {urlsplit(url).netloc}\r\nConnection: close\r\n"
    return f"{head}Content-Type: application/json\r\nContent-Length: {len(payload)}\r\n\r\n".encode() + payload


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
        """Each piece of reasoning, text or arguments, on either API."""
        return [delta for event in self.events() if (delta := _delta(event))]

    def times_of(self, text: bytes) -> list[float]:
        """When each occurrence of the text arrived."""
        return [when for when, data in self.reads for _ in range(data.count(text))]


def _delta(event: Json) -> str:
    if not event.get("choices"):
        return str(event.get("delta", ""))
    delta = event["choices"][0]["delta"]
    arguments = (call["function"].get("arguments") for call in delta.get("tool_calls") or ())
    texts = (delta.get("reasoning") or delta.get("reasoning_content"), delta.get("content"), *arguments)
    return "".join(filter(None, texts))
