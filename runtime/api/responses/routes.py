from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from runtime.api.body import read_body
from runtime.api.openapi import takes
from runtime.api.responses.compact import CompactRequest, compact
from runtime.api.responses.create import create_response
from runtime.api.responses.paging import PagingQuery, item_list
from runtime.api.responses.reading import render_request
from runtime.api.responses.request import ResponsesRequest
from runtime.api.responses.socket.session import serve_socket
from runtime.api.responses.stream import ResponseStream
from runtime.api.state import ServerState, backend_and_owner
from runtime.responses import background
from runtime.transport.exchange import Exchange, json_response

router = APIRouter(prefix="/v1/responses")
router.post("", openapi_extra=takes(ResponsesRequest))(create_response)
router.get("", include_in_schema=False)(serve_socket)  # OpenAPI has no way to describe a WebSocket.
router.post("/compact", openapi_extra=takes(CompactRequest))(compact)


@router.post("/input_tokens", openapi_extra=takes(ResponsesRequest))
async def count_input_tokens(request: Request) -> Response:
    """Counts the prompt of a create's body, and generates nothing."""
    state, exchange = ServerState.of(request), Exchange.of(request)
    with state.admitted(exchange.caller):
        body = await read_body(request, ResponsesRequest)
        prompt = await render_request(body, exchange.caller, exchange.allowance, state)
    return json_response({"object": "response.input_tokens", "input_tokens": len(prompt)})


@router.get("/{response_id}")
async def retrieve_response(
    request: Request,
    response_id: str,
    stream: bool = False,
    starting_after: Annotated[int, Query(ge=-1, lt=2**30)] = -1,
) -> Response:
    """With `stream`, it resumes a background response's events after the number `starting_after`."""
    backend, owner = backend_and_owner(request)
    if stream:
        relay = await background.find_relay(backend, owner, response_id)
        return await ResponseStream(Exchange.of(request)).send_relayed(relay, starting_after + 1)
    stored = await backend.responses.find(owner, response_id)
    return Response(await backend.responses.body(stored), media_type="application/json")


@router.delete("/{response_id}")
async def delete_response(request: Request, response_id: str) -> Response:
    """It also stops a response that is running in the background."""
    backend, owner = backend_and_owner(request)
    await backend.responses.delete(owner, response_id)
    return json_response({"id": response_id, "object": "response", "deleted": True})


@router.post("/{response_id}/cancel")
async def cancel_response(request: Request, response_id: str) -> Response:
    """Stops a background response, and returns it as it ended."""
    return json_response(await background.cancel(*backend_and_owner(request), response_id))


@router.get("/{response_id}/input_items")
async def list_input_items(request: Request, response_id: str, paging: PagingQuery) -> Response:
    """Earlier turns are included, less what a compaction in them replaced."""
    backend, owner = backend_and_owner(request)
    stored = await backend.responses.find(owner, response_id)
    page = await backend.responses.input_page(stored, paging.after, paging.limit, paging.newest_first)
    return json_response(item_list(page))
