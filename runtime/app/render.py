"""The exact prompt of a Chat, Responses or Messages body, or of a stored response."""

from fastapi import APIRouter, Request, Response

from parsers.conversation import Json
from parsers.tokens.vocabulary import TokenIds, Vocabulary
from runtime.api.body import read_body_with, validate
from runtime.api.chat.request import ChatRequest
from runtime.api.messages.recognition import is_messages_body
from runtime.api.messages.request import MessagesPrompt
from runtime.api.messages.routes import render_messages
from runtime.api.openapi import takes
from runtime.api.responses.reading import render_request
from runtime.api.responses.request import ResponsesRequest
from runtime.api.state import ServerState
from runtime.app.stored_prompt import render_stored
from runtime.generation.pieces import spelled_out
from runtime.generation.workers import in_worker, in_worker_unless_small
from runtime.transport.exchange import Exchange, json_response

router = APIRouter()


@router.post("/v1/render", openapi_extra=takes(ChatRequest, ResponsesRequest, MessagesPrompt))
async def render(request: Request, pieces: bool = False) -> Response:
    """With `pieces`, it also gives each token's text, the control tokens' positions and the body's API."""
    state, exchange = ServerState.of(request), Exchange.of(request)
    caller = exchange.caller
    with state.admitted(exchange.caller) as service:
        body = await read_body_with(request, lambda data: validate(data, _shape_of(data, request)))
        if isinstance(body, ResponsesRequest):
            api = "responses"
            prompt = await render_request(body, caller, exchange.allowance, state)
        elif isinstance(body, MessagesPrompt):
            api = "messages"
            prompt = await render_messages(request, body, service)
        else:
            api = "chat"
            await body.choose_model(caller, service)
            conversation = await in_worker_unless_small(caller, body.to_conversation)
            prompt = await service.render(caller, conversation, "messages")
        return await in_worker(caller, lambda: _reply(prompt, api, pieces, service.vocabulary))


@router.get("/v1/responses/{response_id}/prompt")
async def stored_prompt(request: Request, response_id: str, pieces: bool = False) -> Response:
    """The prompt of a stored response's first reply, rendered again from its own history. `pieces` is as for render."""
    state, exchange = ServerState.of(request), Exchange.of(request)
    with state.admitted(exchange.caller) as service:
        prompt = await render_stored(response_id, exchange.caller, exchange.allowance, state)
        return await in_worker(exchange.caller, lambda: _reply(prompt, "responses", pieces, service.vocabulary))


def _reply(prompt: TokenIds, api: str, pieces: bool, vocabulary: Vocabulary) -> Response:
    fields = {"object": "prompt", "text": vocabulary.decode(prompt), "ids": prompt.tolist(), "count": len(prompt)}
    if pieces:
        fields |= spelled_out(prompt, vocabulary) | {"api": api}
    return json_response(fields)


def _shape_of(data: Json, request: Request) -> type[ChatRequest | ResponsesRequest | MessagesPrompt]:
    if "messages" not in data:
        return ResponsesRequest
    return MessagesPrompt if is_messages_body(data, request.headers) else ChatRequest
