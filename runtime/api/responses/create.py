"""`POST /v1/responses`: whole, streamed or in the background."""

import contextlib
import functools

from fastapi import Request, Response

from parsers.conversation import Json
from runtime.api.body import read_body
from runtime.api.exchange import EventStream, Exchange, json_response
from runtime.api.responses.background import follow_running
from runtime.api.responses.events import EventLog, Events, ResponseStream
from runtime.api.responses.request import ResponsesRequest
from runtime.api.responses.run import Run
from runtime.api.responses.turn import read_turn
from runtime.api.responses.writer import ResponseWriter
from runtime.api.state import ServerState
from runtime.errors import client_left
from runtime.generation.workers import in_worker_unless_small


async def create_response(request: Request) -> Response:
    state, exchange = ServerState.of(request), Exchange.of(request)
    with contextlib.ExitStack() as held:
        held.enter_context(state.admitted())
        body = await read_body(request, ResponsesRequest)
        stream = ResponseStream(exchange) if body.stream else None
        run = await _start(body, Events(EventLog() if body.background else stream), state, exchange)
        if not body.background:
            return await (_stream(run, stream) if stream else _send_whole(run, exchange))
        state.backend.spawn(_conclude_holding(run, held.pop_all()))
    return await follow_running(run, stream, 0) if stream else json_response(run.response)


async def _start(body: ResponsesRequest, events: Events, state: ServerState, exchange: Exchange) -> Run:
    service, backend, caller = state.service, state.backend, exchange.caller
    reasoning_events = state.settings.reasoning_events
    turn = await read_turn(body, exchange, service, backend)
    plan = await service.plan(caller, turn.conversation, body.to_sampling(), "input", body.to_truncation())
    seal = functools.partial(backend.sealer.seal, caller.owner) if body.seals_reasoning else None
    writer = ResponseWriter(events, service, plan, turn.conversation, reasoning_events, seal)
    echoed = await in_worker_unless_small(caller, lambda: body.echo(turn.conversation, service.defaults))
    settings: Json = echoed | {"model": service.name}
    if reasoning_events == "open-responses" and "schema" in settings["text"]["format"]:
        settings["text"]["format"]["schema"] = None  # That specification allows nothing else here.
    run = Run(settings, caller.owner, events, writer, backend)
    await run.start(turn, service, plan)
    return run


async def _send_whole(run: Run, exchange: Exchange) -> Response:
    await exchange.see_through(run.generation)
    await run.conclude()
    if run.error or run.generation.cancelled:
        raise run.error or client_left()
    return json_response(run.response)


async def _stream(run: Run, stream: EventStream) -> Response:
    await stream.follow(run.generation)
    await run.conclude()
    if not stream.is_open:
        raise run.error or client_left()
    return await stream.close()


async def _conclude_holding(run: Run, held: contextlib.ExitStack) -> None:
    with held:
        await run.conclude()
