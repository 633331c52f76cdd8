"""Following and cancelling a background response, whether it runs here, runs on another replica or has ended."""

import asyncio
import time

import orjson
from fastapi import Response

from parsers.errors import InvalidRequestError
from runtime.api.errors import error_body
from runtime.api.exchange import EventStream
from runtime.api.responses.backend import POLL_SECONDS, Backend
from runtime.api.responses.events import event_frame, last_frame
from runtime.api.responses.run import Run
from runtime.errors import ApiError
from runtime.store.responses import LEASE_SECONDS, Outline, StoredResponse


async def resume(backend: Backend, owner: str, response_id: str, stream: EventStream, start: int) -> Response:
    run = backend.running.get(response_id)
    if run and run.owner == owner and run.log:
        return await follow_running(run, stream, start)
    stored = await _get_background(backend, owner, response_id, "streamed again")
    if stored.is_running:
        await backend.responses.request_events(response_id)
    await stream.open()
    relay = asyncio.create_task(_relay_stored(backend, owner, stored, stream, start))
    await stream.keep_alive_until(relay)
    if not relay.cancel():
        relay.result()
    return await stream.close()


async def follow_running(run: Run, stream: EventStream, start: int) -> Response:
    assert run.log
    await stream.open()
    run.log.followers[stream] = start
    try:
        run.log.flush()
        await stream.keep_alive_until(run.concluded)
    finally:
        del run.log.followers[stream]
    return await stream.close()


async def cancel(backend: Backend, owner: str, response_id: str) -> object:
    """Returns the response as it ended, which is not `cancelled` if it had ended already."""
    stored = await _get_background(backend, owner, response_id, "cancelled")
    if run := backend.running.get(response_id):
        run.generation.cancel("cancelled")
        await asyncio.wait([run.concluded], timeout=LEASE_SECONDS)
        return run.response
    if stored.is_running:
        await backend.responses.request_cancel(response_id)
    deadline = time.monotonic() + 2 * LEASE_SECONDS
    while stored.is_running and time.monotonic() < deadline:
        await asyncio.sleep(POLL_SECONDS / 2)
        stored = await backend.responses.find(owner, response_id)
    return orjson.Fragment(await backend.responses.body(stored))


async def _get_background(backend: Backend, owner: str, response_id: str, action: str) -> StoredResponse:
    stored = await backend.responses.find(owner, response_id)
    if not Outline.of(await backend.responses.body(stored)).background:
        raise InvalidRequestError(f"only a response made with background true can be {action}")
    return stored


async def _relay_stored(backend: Backend, owner: str, stored: StoredResponse, stream: EventStream, start: int) -> None:
    """The status is read before the events, so that those of an ended response are all there."""
    response_id = stored.id
    try:
        while True:
            frames = await backend.responses.events(response_id, start)
            for frame in frames:
                stream.write(frame)
            start += len(frames)
            if not stored.is_running:
                break
            stream.flush()
            await asyncio.sleep(POLL_SECONDS)
            stored = await backend.responses.find(owner, response_id)
        body = await backend.responses.body(stored)
    except ApiError as error:  # OpenAI's types have these fields at the top. Its SDK raises only on the nested ones.
        fields = {"code": error.code, "message": str(error), "param": None} | error_body(error)
        stream.write(event_frame("error", start, fields))
        return
    if Outline.of(body).usage is None:  # Its runner died, and never wrote a last event.
        failed = orjson.loads(body)
        if start == 0:
            opening = failed | {"status": "in_progress", "error": None}
            stream.write(event_frame("response.created", 0, {"response": opening}))
        stream.write(last_frame(max(start, 1), failed))
