"""Server-sent events.

Events gather until `flush`, which sends them in one write. Nothing goes out before `open`, so until then a failure can
still be answered with a status. After it, the stream writes to the socket itself, and not through ASGI.
"""

import asyncio
from collections.abc import Awaitable
from typing import Any

from fastapi import Response

from runtime.event_sink import FramedTemplate
from runtime.generation.job import Job
from runtime.transport.connection import TOO_LARGE_TO_COPY
from runtime.transport.exchange import AlreadySent, Exchange

_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # Or nginx, the usual ingress, would hold events back.
]
_NAMED_EVENT = b"event: %b\ndata: %b\n\n"
_UNNAMED_EVENT = b"data: %b\n\n"


class EventStream:
    __slots__ = ("_connection", "_exchange", "_pieces", "_write_chunk", "is_open")

    def __init__(self, exchange: Exchange) -> None:
        self.is_open = False
        self._exchange = exchange
        self._connection = exchange.connection
        self._write_chunk = exchange.connection.write_chunk
        self._pieces: list[bytes] = []
        """Always this same list, since framed templates add to it."""

    def send(self, name: str, data: bytes) -> None:
        if len(data) < TOO_LARGE_TO_COPY:
            self._pieces.append(_NAMED_EVENT % (name.encode(), data))
        else:
            self.send_in_parts(name, [data])

    def send_in_parts(self, name: str, parts: list[bytes]) -> None:
        self._pieces += [b"event: %b\ndata: " % name.encode(), *parts, b"\n\n"]

    def frame_template(self, name: str, template: bytes) -> FramedTemplate:
        return FramedTemplate(_NAMED_EVENT % (name.encode(), template), self._pieces.append)

    def send_data(self, data: bytes) -> None:
        """An event without a name."""
        self._pieces.append(_UNNAMED_EVENT % data)

    def send_data_in_parts(self, *parts: bytes) -> None:
        """The same, for data with a large part that many events share. No part is copied."""
        self._pieces += [b"data: ", *parts, b"\n\n"]

    def frame_data_template(self, template: bytes) -> FramedTemplate:
        return FramedTemplate(_UNNAMED_EVENT % template, self._pieces.append)

    def send_keep_alive(self) -> None:
        """A comment. An API whose clients need something else overrides this."""
        self._pieces.append(b": keep-alive\n\n")

    def flush(self) -> None:
        if self._pieces and self.is_open:
            self._write_chunk(self._pieces)
            self._pieces.clear()

    async def open(self) -> None:
        await self._exchange.send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        self.is_open = True
        self.flush()

    async def follow(self, job: Job) -> None:
        """Streams until the job ends. If the engine refuses it, the stream stays unopened.

        A request that is queued for long has to open all the same, to be kept alive.
        """
        exchange = self._exchange
        try:
            await exchange.wait(job.accepted, job.ended, seconds=exchange.settings.keep_alive_seconds)
            if job.accepted.done() or not job.error:
                await self.open()
                await self._keep_alive_until(job.ended)
        finally:
            exchange.abandon(job)

    async def relay(self, sending: Awaitable[None]) -> None:
        """Opens the stream, and runs what sends its events until that returns or the client leaves."""
        await self.open()
        task = asyncio.ensure_future(sending)
        try:
            await self._keep_alive_until(task)
        finally:
            task.cancel()
        if task.done():
            task.result()

    async def close(self) -> Response:
        """Returns what the route has to return."""
        self.flush()
        await self._exchange.send({"type": "http.response.body"})
        return AlreadySent()

    async def _keep_alive_until(self, end: asyncio.Future[Any]) -> None:
        while not (end.done() or self._connection.lost.done()):
            streamed_before = self._connection.streamed_bytes
            await self._exchange.wait(end, seconds=self._exchange.settings.keep_alive_seconds / 2)
            if self._connection.streamed_bytes == streamed_before and not end.done():
                self.send_keep_alive()
                self.flush()
