"""From a request's body to a running response, whatever transport brought it."""

import functools

from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from runtime.allowance import Allowance
from runtime.api.responses.course import ResponseCourse
from runtime.api.responses.request import ResponsesRequest
from runtime.api.responses.turn import read_turn
from runtime.api.responses.writer import ResponseWriter
from runtime.api.state import ServerState
from runtime.event_sink import EventSink
from runtime.generation.caller import Caller
from runtime.responses.events import Events
from runtime.responses.loop import Loop
from runtime.responses.run import Run, Turn
from runtime.responses.trace import Trace


async def start_response(
    body: ResponsesRequest, caller: Caller, allowance: Allowance, sink: EventSink | None, state: ServerState
) -> Run:
    """The run's `conclude` has to be awaited next."""
    turn = await read_turn(body, caller, allowance, state.service, state.backend)
    return await start_run(body, caller, turn, sink, state)


async def start_run(
    body: ResponsesRequest, caller: Caller, turn: Turn, sink: EventSink | None, state: ServerState
) -> Run:
    """The same, from a turn that has been read."""
    service, backend = state.service, state.backend
    events = Events(sink)
    if body.wants_trace and not sink:
        raise InvalidRequestError("include: a trace comes as events, so it needs stream to be true", "include")
    trace = Trace(events, service.vocabulary) if body.wants_trace else None
    seal = functools.partial(backend.sealer.seal, caller.owner) if body.seals_reasoning else None
    wants_logprobs = body.to_sampling().top_logprobs is not None
    writer = ResponseWriter(events, service, turn.conversation, wants_logprobs, state.settings.reasoning_events, seal)
    course = ResponseCourse(body, caller, turn, writer, state)
    await course.prepare()

    settings = _echoed_settings(body, turn, state)
    settings["model"] = caller.model_name
    run = Run(caller, settings, Loop(service, trace), events, writer, backend.responses)
    await run.start(turn, course.follow)
    if body.stores:
        backend.track(run)
    return run


def _echoed_settings(body: ResponsesRequest, turn: Turn, state: ServerState) -> Json:
    settings: Json = body.echo(turn.conversation, state.service.defaults)
    settings["tools"] = turn.echoed_tools
    if state.settings.reasoning_events == "open-responses" and "schema" in settings["text"]["format"]:
        settings["text"]["format"]["schema"] = None  # That specification allows nothing else here.
    return settings
