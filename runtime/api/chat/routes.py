from fastapi import APIRouter, Request, Response

from parsers.conversation import Conversation, Json
from runtime.api.body import read_body_with, validate
from runtime.api.chat.request import ChatRequest
from runtime.api.chat.writer import ChatWriter
from runtime.api.openapi import takes
from runtime.api.state import ServerState
from runtime.transport.exchange import Exchange

router = APIRouter()


@router.post("/v1/chat/completions", openapi_extra=takes(ChatRequest))
async def create_chat_completion(request: Request) -> Response:
    exchange = Exchange.of(request)
    with ServerState.of(request).admitted(Exchange.of(request).caller) as service:
        body, conversation = await read_body_with(request, _read_request)
        await body.choose_model(exchange.caller, service)
        plan = await service.plan(exchange.caller, conversation, body.to_sampling(), "messages")
        writer = ChatWriter(exchange, service, plan, body, conversation)
        return await (writer.send_stream() if body.stream else writer.send_whole())


def _read_request(data: Json) -> tuple[ChatRequest, Conversation]:
    body = validate(data, ChatRequest)
    return body, body.to_conversation()
