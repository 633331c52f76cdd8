"""`POST /v1/responses`: whole, streamed or in the background."""

import contextlib

from fastapi import Request, Response

from parsers.conversation import Json
from runtime.api.body import read_body
from runtime.api.responses.request import ResponsesRequest
from runtime.api.responses.start import start_response
from runtime.api.responses.stream import ResponseStream
from runtime.api.state import ServerState
from runtime.errors import client_left
from runtime.responses.background import relay_of
from runtime.responses.events import EventLog
from runtime.responses.run import Run
from runtime.transport.exchange import Exchange, json_response


async def create_response(request: Request) -> Response:
    """Creates a response: whole, streamed or in the background. A GET on this path opens a WebSocket."""
    state, exchange = ServerState.of(request), Exchange.of(request)
    with contextlib.ExitStack() as place:
        place.enter_context(state.admitted())
        body = await read_body(request, ResponsesRequest)
        if body.stream and not body.background:
            return await _send_stream(body, exchange, state)
        if not body.background:
            return json_response(await run_to_end(body, exchange, state))
        run = await start_response(body, exchange.caller, exchange.allowance, EventLog(), state)
        exchange.caller.has_left = lambda: False  # Its later prompts are wanted, with or without this connection.
        state.backend.spawn(_conclude_in_background(run, place.pop_all()))
    if body.stream:
        return await ResponseStream(exchange).send_relayed(relay_of(run), start=0)
    return json_response(run.response)


async def run_to_end(body: ResponsesRequest, exchange: Exchange, state: ServerState) -> Json:
    """The whole response. A failure is raised."""
    run = await start_response(body, exchange.caller, exchange.allowance, None, state)
    await exchange.wait_for_end(run.loop)
    await run.conclude()
    if run.error or run.loop.cancelled:
        raise run.error or client_left()
    return run.response


async def _send_stream(body: ResponsesRequest, exchange: Exchange, state: ServerState) -> Response:
    stream = ResponseStream(exchange)
    run = await start_response(body, exchange.caller, exchange.allowance, stream, state)
    await stream.follow(run.loop)
    await run.conclude()
    if not stream.is_open:
        raise run.error or client_left()
    return await stream.close()


async def _conclude_in_background(run: Run, place: contextlib.ExitStack) -> None:
    """The response keeps its place in the admission limit after its request has been answered."""
    with place:
        await run.conclude()
