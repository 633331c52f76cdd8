"""The routes that list, read and erase recorded sessions."""

import contextlib
from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from parsers.conversation import Json
from runtime.api.state import ServerState
from runtime.generation.recorder import with_tokens
from runtime.generation.workers import in_worker
from runtime.limits import MAX_LISTED_SESSIONS, MAX_LISTED_STEPS
from runtime.store.database import StoreUnavailableError
from runtime.store.recordings import RecordingStore
from runtime.transport.exchange import Exchange, json_response

PATH = "/v1/sessions"
router = APIRouter(prefix=PATH)


@router.get("")
async def list_sessions(
    request: Request,
    limit: Annotated[int, Query(ge=1, le=MAX_LISTED_SESSIONS)] = 50,
    after: str | None = None,
    session: str | None = None,
) -> Response:
    """The latest first. `session` is a name from the log."""
    with _admitted(request) as (store, owner):
        sessions = await store.list_sessions(owner, session, after, limit + 1)
    is_recording = ServerState.of(request).settings.record_sessions
    return json_response({"object": "list", "recording": is_recording} | _page(sessions, limit))


@router.get("/{session_id}")
async def get_session(
    request: Request,
    session_id: str,
    limit: Annotated[int, Query(ge=1, le=MAX_LISTED_STEPS)] = MAX_LISTED_STEPS,
    after: str | None = None,
) -> Response:
    """The session and its steps, the earliest first."""
    with _admitted(request) as (store, owner):
        session, steps = await store.list_steps(owner, session_id, after, limit + 1)
    return json_response(session | _page(steps, limit))


@router.get("/{session_id}/steps/{step_id}")
async def get_step(request: Request, session_id: str, step_id: str) -> Response:
    """The step, with the tokens that the model read and wrote."""
    state, caller = ServerState.of(request), Exchange.of(request).caller
    with _admitted(request) as (store, owner):
        step = await store.get_step(owner, session_id, step_id)
        tokens = step.summary["prompt_tokens"] * len(step.prompts) + step.summary["output_tokens"]
        caller.request_bytes = tokens + sum(map(len, step.prompts))  # About what has to be unpacked.
        return await in_worker(caller, lambda: json_response(with_tokens(step, state.service.vocabulary)))


@router.delete("/{session_id}")
async def delete_session(request: Request, session_id: str) -> Response:
    with _admitted(request) as (store, owner):
        if recorder := ServerState.of(request).backend.recorder:
            # A step that still waits would bring the session back, with its whole history.
            with contextlib.suppress(StoreUnavailableError):  # A store that is full can still delete.
                await recorder.write_waiting()
        await store.delete_session(owner, session_id)
    return json_response({"id": session_id, "deleted": True})


@contextlib.contextmanager
def _admitted(request: Request) -> Iterator[tuple[RecordingStore, str | None]]:
    """Holds a place, and gives the store and whose sessions the request may see."""
    state, exchange = ServerState.of(request), Exchange.of(request)
    with state.admission.place(exchange.caller.tenant):
        yield state.backend.recordings, None if exchange.is_admin else exchange.caller.owner


def _page(entries: list[Json], limit: int) -> Json:
    return {"data": entries[:limit], "has_more": len(entries) > limit}
