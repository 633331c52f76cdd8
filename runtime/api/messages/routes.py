from fastapi import APIRouter, Request, Response

from parsers.tokens.vocabulary import TokenIds
from runtime.agent.assignment import Assignment
from runtime.agent.hosted import HostedTools
from runtime.agent.loop import AgentLoop
from runtime.api.body import read_body
from runtime.api.messages.context import Cleared, clear_old_results
from runtime.api.messages.conventions import MessagesErrorReply
from runtime.api.messages.request import MessagesPrompt, MessagesRequest, shows_listings
from runtime.api.messages.signatures import Signatures
from runtime.api.messages.stream import StreamWriter
from runtime.api.messages.writer import MessageSetting, WholeWriter
from runtime.api.openapi import takes
from runtime.api.retries import refuse_harmful_retry, wait_for_whole_reply
from runtime.api.state import ServerState
from runtime.generation.service import Service
from runtime.generation.workers import in_worker_unless_small
from runtime.transport.exchange import Exchange, json_response

router = APIRouter(responses={"4XX": {"model": MessagesErrorReply}, "5XX": {"model": MessagesErrorReply}})


@router.post("/v1/messages", openapi_extra=takes(MessagesRequest))
async def create_message(request: Request) -> Response:
    exchange = Exchange.of(request)
    with ServerState.of(request).admitted(exchange.caller) as service:
        body = await read_body(request, MessagesRequest)
        assignment, cleared = await _read_assignment(request, body, service)
        signatures = _signatures(request, service)
        # When Claude Code resumes a session, it drops the thinking of replies that name another model than it asks for.
        model = body.model if body.model and body.is_from_claude_code(request.headers) else exchange.caller.model_name
        setting = MessageSetting(body, assignment, signatures, cleared, shows_listings(request.headers), model)
        writer = (
            StreamWriter(setting, exchange, body.eager_tools(request.headers)) if body.stream else WholeWriter(setting)
        )
        await refuse_harmful_retry(request, assignment)
        loop = AgentLoop(service, assignment, writer)
        await loop.prepare()
        loop.start()
        if isinstance(writer, StreamWriter):
            return await writer.send_stream(loop)
        await wait_for_whole_reply(request, loop)
        if loop.cancelled or not loop.has_called:  # After a call, an error would be retried and run the call again.
            loop.raise_if_broken_off()
        return json_response(writer.message(loop))


@router.post("/v1/messages/count_tokens", openapi_extra=takes(MessagesPrompt))
async def count_message_tokens(request: Request) -> Response:
    with ServerState.of(request).admitted(Exchange.of(request).caller) as service:
        body = await read_body(request, MessagesPrompt)
        assignment, cleared = await _read_assignment(request, body, service)
        count = len(await service.render(assignment.caller, assignment.conversation(), "messages"))
    if body.context_management is None:
        return json_response({"input_tokens": count})
    original = count + (cleared.tokens if cleared else 0)
    return json_response({"input_tokens": count, "context_management": {"original_input_tokens": original}})


async def render_messages(request: Request, body: MessagesPrompt, service: Service) -> TokenIds:
    assignment, _ = await _read_assignment(request, body, service)
    return await service.render(assignment.caller, assignment.conversation(), "messages")


async def _read_assignment(
    request: Request, body: MessagesPrompt, service: Service
) -> tuple[Assignment, Cleared | None]:
    await body.choose_model(Exchange.of(request).caller, service)
    signatures = _signatures(request, service)
    seals = body.seals
    await signatures.fetch_keys(seals)
    hosted = HostedTools(ServerState.of(request).backend.toolbox, service.format)
    assignment = await in_worker_unless_small(
        signatures.caller, lambda: body.to_assignment(signatures, hosted, request.headers), opens_seals=bool(seals)
    )
    edit = body.context_management.clearing() if body.context_management else None
    return assignment, await clear_old_results(edit, assignment, service) if edit else None


def _signatures(request: Request, service: Service) -> Signatures:
    exchange = Exchange.of(request)
    return Signatures(ServerState.of(request).backend.sealer, service.format, exchange.caller, exchange.allowance)
