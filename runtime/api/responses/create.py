"""`POST /v1/responses`: whole, streamed or in the background."""

import contextlib
from dataclasses import replace

from fastapi import Request, Response

from parsers.conversation import Json
from runtime.api.accounting import log_background_end
from runtime.api.body import read_body
from runtime.api.responses.reading import read_request
from runtime.api.responses.request import ResponsesRequest
from runtime.api.responses.start import start_response
from runtime.api.responses.stream import ResponseStream
from runtime.api.retries import refuse_harmful_retry, wait_for_whole_reply
from runtime.api.state import ServerState
from runtime.errors import client_left
from runtime.generation.caller import Caller
from runtime.responses.background import relay_of
from runtime.responses.events import EventLog
from runtime.responses.run import Run
from runtime.transport.exchange import Exchange, json_response


async def create_response(request: Request) -> Response:
    """Creates a response: whole, streamed or in the background. A GET on this path opens a WebSocket."""
    state, exchange = ServerState.of(request), Exchange.of(request)
    with contextlib.ExitStack() as place:
        place.enter_context(state.admitted(exchange.caller))
        body = await read_body(request, ResponsesRequest)
        if body.stream and not body.background:
            return await _send_stream(body, exchange, state)
        if not body.background:
            return json_response(await run_to_end(body, request))
        # The response outlives this connection, and has a log line of its own.
        caller = replace(exchange.caller, has_left=lambda: False, log_fields={})
        caller.span = caller.span and caller.span.child("background")
        run = await start_response(await read_request(body, caller, exchange.allowance, state), EventLog(), state)
        exchange.caller.model_name = caller.model_name
        exchange.caller.log_fields["response_id"] = run.id
        state.backend.spawn(_conclude_in_background(run, caller, place.pop_all()))
    if body.stream:
        return await ResponseStream(exchange).send_relayed(relay_of(run), start=0)
    return json_response(run.response)


async def run_to_end(body: ResponsesRequest, request: Request) -> Json:
    """A failure after a call is returned as a `failed` response. An error would be retried, and run the call again."""
    state, exchange = ServerState.of(request), Exchange.of(request)
    read = await read_request(body, exchange.caller, exchange.allowance, state)
    await refuse_harmful_retry(request, read.assignment)
    run = await start_response(read, None, state)
    await wait_for_whole_reply(request, run.loop)
    await run.conclude()
    if run.loop.cancelled:
        raise client_left()
    if run.error and not run.loop.has_called:
        raise run.error
    return run.response


async def _send_stream(body: ResponsesRequest, exchange: Exchange, state: ServerState) -> Response:
    stream = ResponseStream(exchange)
    run = await start_response(await read_request(body, exchange.caller, exchange.allowance, state), stream, state)
    await stream.follow(run.loop)
    await run.conclude()
    if not stream.is_open:
        raise run.error or client_left()
    return await stream.close()


async def _conclude_in_background(run: Run, caller: Caller, place: contextlib.ExitStack) -> None:
    """The response keeps its place in the admission limit after its request has been answered."""
    with place:
        await run.conclude()
    log_background_end(caller, run.error)
