"""`POST /v1/render`: the exact prompt for a Chat or Responses body."""

from fastapi import APIRouter, Request, Response

from parsers.conversation import Json
from parsers.tokens.vocabulary import TokenIds
from runtime.api.body import read_body_as
from runtime.api.chat.request import ChatRequest
from runtime.api.exchange import Exchange, json_response
from runtime.api.openapi import takes
from runtime.api.responses.request import ResponsesRequest
from runtime.api.responses.turn import read_turn
from runtime.api.state import ServerState
from runtime.generation.workers import in_worker, in_worker_unless_small

router = APIRouter()


@router.post("/v1/render", openapi_extra=takes(ChatRequest, ResponsesRequest))
async def render(request: Request) -> Response:
    caller = Exchange.of(request).caller
    with ServerState.of(request).admitted() as service:
        body = await read_body_as(request, _shape_of)
        if isinstance(body, ResponsesRequest):
            prompt = await render_responses(request, body)
        else:
            service.check_model(body.model)
            conversation = await in_worker_unless_small(caller, body.to_conversation)
            prompt = await service.render(caller, conversation, "messages")

        def reply() -> Response:
            text = service.vocabulary.decode(prompt)
            return json_response({"object": "prompt", "text": text, "ids": prompt.tolist(), "count": len(prompt)})

        return await in_worker(caller, reply)


async def render_responses(request: Request, body: ResponsesRequest) -> TokenIds:
    state, exchange = ServerState.of(request), Exchange.of(request)
    turn = await read_turn(body, exchange, state.service, state.backend)
    return await state.service.render(exchange.caller, turn.conversation, "input", body.to_truncation())


def _shape_of(data: Json) -> type[ChatRequest | ResponsesRequest]:
    return ChatRequest if "messages" in data else ResponsesRequest
