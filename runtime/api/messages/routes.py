from fastapi import APIRouter, Request, Response

from parsers.conversation import Conversation
from parsers.tokens.vocabulary import TokenIds
from runtime.api.body import read_body
from runtime.api.messages.conventions import MessagesErrorReply
from runtime.api.messages.reply import Reply
from runtime.api.messages.request import MessagesPrompt, MessagesRequest
from runtime.api.messages.signatures import Signatures
from runtime.api.messages.writer import MessageWriter
from runtime.api.openapi import takes
from runtime.api.state import ServerState
from runtime.generation.output import Listener
from runtime.generation.service import Service
from runtime.generation.workers import in_worker_unless_small
from runtime.transport.exchange import Exchange, json_response

router = APIRouter(responses={"4XX": {"model": MessagesErrorReply}, "5XX": {"model": MessagesErrorReply}})


@router.post("/v1/messages", openapi_extra=takes(MessagesRequest))
async def create_message(request: Request) -> Response:
    exchange = Exchange.of(request)
    with ServerState.of(request).admitted() as service:
        body = await read_body(request, MessagesRequest)
        conversation = await _read_conversation(request, body, service)
        plan = await service.plan(exchange.caller, conversation, body.to_sampling(), "messages")
        reply = Reply(body, plan, exchange.caller.model_name, _signatures(request, service))
        if body.stream:
            writer = MessageWriter(exchange, reply, body.eager_tools(request.headers))
            return await writer.send_stream(service.start(plan, writer))
        generation = service.start(plan, Listener())
        await exchange.wait_for_end(generation)
        generation.raise_if_broken_off()
        return json_response(reply.whole(generation.outputs[0], generation.usage))


@router.post("/v1/messages/count_tokens", openapi_extra=takes(MessagesPrompt))
async def count_message_tokens(request: Request) -> Response:
    with ServerState.of(request).admitted() as service:
        prompt = await render_messages(request, await read_body(request, MessagesPrompt), service)
        return json_response({"input_tokens": len(prompt)})


async def render_messages(request: Request, body: MessagesPrompt, service: Service) -> TokenIds:
    conversation = await _read_conversation(request, body, service)
    return await service.render(Exchange.of(request).caller, conversation, "messages")


async def _read_conversation(request: Request, body: MessagesPrompt, service: Service) -> Conversation:
    await body.choose_model(Exchange.of(request).caller, service)
    signatures = _signatures(request, service)
    sent_signatures = body.signatures
    await signatures.fetch_keys(sent_signatures)
    return await in_worker_unless_small(
        signatures.caller, lambda: body.to_conversation(signatures, request.headers), opens_seals=bool(sent_signatures)
    )


def _signatures(request: Request, service: Service) -> Signatures:
    exchange = Exchange.of(request)
    return Signatures(ServerState.of(request).backend.sealer, service.format, exchange.caller, exchange.allowance)
