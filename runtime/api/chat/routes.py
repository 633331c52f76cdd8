from fastapi import APIRouter, Request, Response

from runtime.api.body import read_body
from runtime.api.chat.request import ChatRequest
from runtime.api.chat.writer import ChatWriter
from runtime.api.openapi import takes
from runtime.api.state import ServerState
from runtime.generation.workers import in_worker_unless_small
from runtime.transport.exchange import Exchange

router = APIRouter()


@router.post("/v1/chat/completions", openapi_extra=takes(ChatRequest))
async def create_chat_completion(request: Request) -> Response:
    exchange = Exchange.of(request)
    with ServerState.of(request).admitted() as service:
        body = await read_body(request, ChatRequest)
        await body.choose_model(exchange.caller, service)
        conversation = await in_worker_unless_small(exchange.caller, body.to_conversation)
        plan = await service.plan(exchange.caller, conversation, body.to_sampling(), "messages")
        writer = ChatWriter(exchange, service, plan, body, conversation)
        return await (writer.send_stream() if body.stream else writer.send_whole())
