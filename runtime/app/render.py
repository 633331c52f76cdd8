"""`POST /v1/render`: the exact prompt for a Chat or Responses body."""

from fastapi import APIRouter, Request, Response

from parsers.conversation import Json
from runtime.api.body import read_body_as
from runtime.api.chat.request import ChatRequest
from runtime.api.openapi import takes
from runtime.api.responses.request import ResponsesRequest
from runtime.api.responses.turn import render_request
from runtime.api.state import ServerState
from runtime.generation.workers import in_worker, in_worker_unless_small
from runtime.transport.exchange import Exchange, json_response

router = APIRouter()


@router.post("/v1/render", openapi_extra=takes(ChatRequest, ResponsesRequest))
async def render(request: Request) -> Response:
    state, exchange = ServerState.of(request), Exchange.of(request)
    caller = exchange.caller
    with state.admitted() as service:
        body = await read_body_as(request, _shape_of)
        if isinstance(body, ResponsesRequest):
            prompt = await render_request(body, caller, exchange.allowance, service, state.backend)
        else:
            service.check_model(body.model)
            conversation = await in_worker_unless_small(caller, body.to_conversation)
            prompt = await service.render(caller, conversation, "messages")

        def reply() -> Response:
            text = service.vocabulary.decode(prompt)
            return json_response({"object": "prompt", "text": text, "ids": prompt.tolist(), "count": len(prompt)})

        return await in_worker(caller, reply)


def _shape_of(data: Json) -> type[ChatRequest | ResponsesRequest]:
    return ChatRequest if "messages" in data else ResponsesRequest
