"""From a request that has been read to a running response, whatever transport brought it."""

from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from runtime.agent.loop import AgentLoop
from runtime.api.responses.approvals import approvals_in
from runtime.api.responses.item_writer import WriterOptions
from runtime.api.responses.reading import ReadRequest
from runtime.api.responses.writer import ResponseWriter
from runtime.api.state import ServerState
from runtime.errors import not_found
from runtime.event_sink import EventSink
from runtime.responses.events import Events
from runtime.responses.run import Run


async def start_response(request: ReadRequest, sink: EventSink | None, state: ServerState) -> Run:
    """The run's `conclude` has to be awaited next."""
    body, assignment, backend = request.body, request.assignment, state.backend
    if body.wants_trace and not sink:
        raise InvalidRequestError("include: a trace comes as events, so it needs stream to be true", "include")
    _check_tools_and_add_approvals(request, state)
    events = Events(sink)
    options = WriterOptions(
        state.service.format,
        assignment.caller,
        backend.sealer,
        state.settings.reasoning_events,
        seals_reasoning=body.asks_for_seals or not body.stores,
        seals_ids=body.asks_for_seals or not (body.stores or sink),
        wants_logprobs=assignment.sampling.top_logprobs is not None,
        wants_trace=body.wants_trace,
    )
    writer = ResponseWriter(events, options, request.offer.client_tools, request.input.entries)
    loop = AgentLoop(state.service, assignment, writer)
    await loop.prepare()

    run = Run(assignment.caller, _echoed_settings(request, state), loop, events, writer, backend.responses)
    await run.start(request.input, state.settings.keep_alive_seconds)
    if body.stores:
        backend.track(run)
    return run


def _check_tools_and_add_approvals(request: ReadRequest, state: ServerState) -> None:
    """A container that the request names has to exist. An approval that comes without its server is refused."""
    assignment, entries = request.assignment, request.input.entries
    owner, servers = assignment.caller.owner, assignment.hosted.mcp_servers
    if request.offer.container and state.backend.toolbox.has_lost_container(owner, request.offer.container):
        raise not_found("container", request.offer.container, "tools")
    ends_in_approval = bool(entries) and entries[-1].item["type"] == "mcp_approval_response"
    if state.settings.mcp_hosts and (servers or ends_in_approval):
        owners = [owner, *state.tenants.former_owners(owner)]
        assignment.approvals = approvals_in(entries, servers, owners, request.allowance, state.backend)


def _echoed_settings(request: ReadRequest, state: ServerState) -> Json:
    settings = request.body.echo(request.assignment, state.service.defaults)
    settings["tools"] = request.offer.echo
    if state.settings.reasoning_events == "open-responses" and "schema" in settings["text"]["format"]:
        settings["text"]["format"]["schema"] = None  # That specification allows nothing else here.
    return settings
