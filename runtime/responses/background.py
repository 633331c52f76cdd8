"""Following and cancelling a background response, whether it runs here, runs on another replica or has ended."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import orjson

from parsers.errors import InvalidRequestError
from runtime.errors import ApiError
from runtime.event_sink import EventSink
from runtime.responses.backend import POLL_SECONDS, Backend
from runtime.responses.events import encode_event, error_event, last_event
from runtime.responses.run import Run
from runtime.store.responses import LEASE_SECONDS, BodyOutline, StoredResponse

Relay = Callable[[EventSink, int], Awaitable[None]]
"""Sends a response's events to a sink, from a sequence number to the end."""


async def find_relay(backend: Backend, owner: str, response_id: str) -> Relay:
    """What can be refused is refused here, before a stream opens."""
    run = backend.running.get(response_id)
    if run and run.owner == owner and run.log:
        return relay_of(run)
    stored = await _find_background(backend, owner, response_id, "streamed again")
    if stored.is_running:
        await backend.responses.request_events(response_id)
    return lambda sink, start: _relay_stored(backend, owner, stored, sink, start)


def relay_of(run: Run) -> Relay:
    async def relay(sink: EventSink, start: int) -> None:
        assert run.log
        run.log.join(sink, start)
        try:
            await asyncio.shield(run.concluded)
        finally:
            run.log.leave(sink)

    return relay


async def cancel(backend: Backend, owner: str, response_id: str) -> object:
    """Returns the response as it ended, which is not `cancelled` if it had ended already."""
    stored = await _find_background(backend, owner, response_id, "cancelled")
    if run := backend.running.get(response_id):
        run.loop.cancel("cancelled")
        await asyncio.wait([run.concluded], timeout=LEASE_SECONDS)
        return run.response
    if stored.is_running:
        await backend.responses.request_cancel(response_id)
    deadline = time.monotonic() + 2 * LEASE_SECONDS
    while stored.is_running and time.monotonic() < deadline:
        await asyncio.sleep(POLL_SECONDS / 2)
        stored = await backend.responses.find(owner, response_id)
    return orjson.Fragment(await backend.responses.body(stored))


async def _find_background(backend: Backend, owner: str, response_id: str, action: str) -> StoredResponse:
    stored = await backend.responses.find(owner, response_id)
    if not BodyOutline.of(await backend.responses.body(stored)).background:
        raise InvalidRequestError(f"only a response made with background true can be {action}")
    return stored


async def _relay_stored(backend: Backend, owner: str, stored: StoredResponse, sink: EventSink, start: int) -> None:
    """The status is read before the events, so that those of an ended response are all there."""
    next_number = start
    try:
        while True:
            for name, data in await backend.responses.events(stored.id, next_number):
                sink.send(name, data)
                next_number += 1
            if not stored.is_running:
                break
            sink.flush()
            await asyncio.sleep(POLL_SECONDS)
            stored = await backend.responses.find(owner, stored.id)
        body = await backend.responses.body(stored)
    except ApiError as error:
        sink.send(*error_event(next_number, error))
        return
    if BodyOutline.of(body).usage is None:  # The replica that ran it died, and never wrote a last event.
        failed = orjson.loads(body)
        if next_number == 0:
            opening = failed | {"status": "in_progress", "error": None}
            sink.send(*encode_event("response.created", 0, {"response": opening}))
            next_number = 1
        sink.send(*last_event(next_number, failed))
