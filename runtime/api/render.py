"""`POST /v1/render`: the exact prompt for a Chat or Responses body."""

import asyncio

from fastapi import APIRouter, Request, Response

from parsers.conversation import Json
from parsers.vocabulary import TokenIds
from runtime.api.body import read_json, validate
from runtime.api.chat.request import ChatRequest
from runtime.api.exchange import Exchange, json_response
from runtime.api.openapi import takes
from runtime.api.responses.request import ResponsesRequest
from runtime.api.responses.turn import read_turn
from runtime.api.state import ServerState

router = APIRouter()


@router.post("/v1/render", openapi_extra=takes(ChatRequest, ResponsesRequest))
async def render(request: Request) -> Response:
    data = await read_json(request)
    prompt = await (_render_chat if "messages" in data else render_responses)(request, data)
    text = await asyncio.to_thread(ServerState.of(request).service.vocabulary.decode, prompt)
    return json_response({"object": "prompt", "text": text, "ids": prompt.tolist(), "count": len(prompt)})


async def render_responses(request: Request, data: Json) -> TokenIds:
    state, caller = ServerState.of(request), Exchange.of(request).caller
    with state.service.admitted():
        turn = await read_turn(validate(data, ResponsesRequest), caller, state.service, state.backend)
        return await state.service.render(caller, turn.conversation, "input")


async def _render_chat(request: Request, data: Json) -> TokenIds:
    service = ServerState.of(request).service
    with service.admitted():
        body = validate(data, ChatRequest)
        service.check_model(body.model)
        return await service.render(Exchange.of(request).caller, body.to_conversation(), "messages")
