"""One request's surroundings, and the two ways of waiting for its generation."""

import asyncio
from dataclasses import dataclass
from typing import Any, cast

import orjson
from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from runtime.allowance import Allowance
from runtime.api.connection import Connection
from runtime.errors import client_left
from runtime.generation.caller import Caller
from runtime.generation.generation import Generation
from runtime.settings import Settings

SCOPE_KEY = "descant.exchange"
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # Or nginx, the usual ingress, would hold events back.
]


@dataclass(slots=True)
class Exchange:
    caller: Caller
    connection: Connection
    send: Send
    settings: Settings
    allowance: Allowance
    """For the body, and for the stored items and sealed reasoning that it brings in."""

    @staticmethod
    def of(request: Request) -> "Exchange":
        return cast(Exchange, request.scope[SCOPE_KEY])

    async def wait(self, *futures: asyncio.Future[Any], seconds: float | None = None) -> None:
        """Until one of the futures is done, the time is up or the client has gone."""
        await asyncio.wait([*futures, self.connection.lost], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)

    async def see_through(self, generation: Generation) -> None:
        """Waits for the end of a generation whose reply is sent whole."""
        try:
            await self.wait(generation.ended)
        finally:
            self.abandon(generation)

    def abandon(self, generation: Generation) -> None:
        generation.cancel("slow_client" if self.connection.was_dropped else "disconnect")


class EventStream:
    """Server-sent events. Frames gather until `flush`, which sends them in one write once the stream is open."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._write_chunk = exchange.connection.write_chunk
        self._frames: list[bytes] = []
        self.write = self._frames.append
        self.is_open = False

    def flush(self) -> None:
        if self._frames and self.is_open:
            self._write_chunk(self._frames)
            self._frames.clear()

    async def open(self) -> None:
        await self._exchange.send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
        self.is_open = True
        self.flush()

    async def follow(self, generation: Generation) -> None:
        """Streams until the generation ends. If the engine refuses it, the stream stays unopened.

        A request that is queued for long has to open all the same, to be kept alive.
        """
        exchange = self._exchange
        try:
            await exchange.wait(generation.accepted, generation.ended, seconds=exchange.settings.keep_alive_seconds)
            if generation.accepted.done() or not generation.error:
                await self.open()
                await self.keep_alive_until(generation.ended)
        finally:
            exchange.abandon(generation)

    async def keep_alive_until(self, end: asyncio.Future[Any]) -> None:
        connection = self._exchange.connection
        while not (end.done() or connection.lost.done()):
            streamed = connection.streamed_bytes
            await self._exchange.wait(end, seconds=self._exchange.settings.keep_alive_seconds / 2)
            if connection.streamed_bytes == streamed and not end.done():
                self._write_chunk([b": keep-alive\n\n"])

    async def close(self) -> Response:
        """Returns what the route has to return."""
        self.flush()
        await self._exchange.send({"type": "http.response.body"})
        return _AlreadySent()


class _AlreadySent(Response):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        pass


def json_response(body: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(orjson.dumps(body), status, headers, "application/json")


def data_frame(body: object) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(body)


def raise_unless_finished(generation: Generation) -> None:
    if generation.error:
        raise generation.error
    if generation.cancelled:
        raise client_left()
