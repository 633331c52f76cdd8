import secrets
import time
from collections.abc import AsyncIterator
from typing import Annotated

import orjson
from fastapi import APIRouter, Depends, Request, Response
from pydantic import Field

from runtime.api.body import Shape, read_body
from runtime.api.openapi import takes
from runtime.api.responses.item_reader import ItemReader
from runtime.api.responses.items import InputItem, Metadata
from runtime.api.responses.paging import PagingQuery, item_list
from runtime.api.state import ServerState, backend_and_owner
from runtime.generation.workers import in_worker_unless_small
from runtime.limits import MAX_MESSAGES
from runtime.store.entries import Entry, ItemPage, Listed
from runtime.transport.exchange import Exchange, json_response


async def _hold_a_place(request: Request) -> AsyncIterator[None]:
    """An upload takes memory, whether or not it needs the engine."""
    with ServerState.of(request).admission.place(Exchange.of(request).caller.tenant):
        yield


router = APIRouter(prefix="/v1/conversations")
_UPLOAD = [Depends(_hold_a_place)]
_Items = Annotated[list[InputItem], Field(max_length=MAX_MESSAGES)]


class NewConversation(Shape):
    items: _Items | None = None
    metadata: Metadata | None = None


class ConversationUpdate(Shape):
    metadata: Metadata | None


class NewItems(Shape):
    items: _Items


@router.post("", dependencies=_UPLOAD, openapi_extra=takes(NewConversation))
async def create_conversation(request: Request) -> Response:
    backend, owner = backend_and_owner(request)
    body = await read_body(request, NewConversation)
    conversation = {"id": f"conv_{secrets.token_hex(16)}", "object": "conversation", "created_at": int(time.time())}
    conversation["metadata"] = body.metadata or {}
    await backend.conversations.create(owner, conversation, await _new_entries(request, body.items or []))
    return json_response(conversation)


@router.get("/{conversation_id}")
async def retrieve_conversation(request: Request, conversation_id: str) -> Response:
    backend, owner = backend_and_owner(request)
    return json_response(await backend.conversations.get(owner, conversation_id))


@router.post("/{conversation_id}", dependencies=_UPLOAD, openapi_extra=takes(ConversationUpdate))
async def update_conversation(request: Request, conversation_id: str) -> Response:
    backend, owner = backend_and_owner(request)
    body = await read_body(request, ConversationUpdate)
    return json_response(await backend.conversations.set_metadata(owner, conversation_id, body.metadata or {}))


@router.delete("/{conversation_id}")
async def delete_conversation(request: Request, conversation_id: str) -> Response:
    backend, owner = backend_and_owner(request)
    await backend.conversations.delete(owner, conversation_id)
    return json_response({"id": conversation_id, "object": "conversation.deleted", "deleted": True})


@router.post("/{conversation_id}/items", dependencies=_UPLOAD, openapi_extra=takes(NewItems))
async def add_items(request: Request, conversation_id: str) -> Response:
    backend, owner = backend_and_owner(request)
    entries = await _new_entries(request, (await read_body(request, NewItems)).items)
    await backend.conversations.add(owner, conversation_id, entries)
    added = [Listed(entry.item["id"], orjson.Fragment(orjson.dumps(entry.item))) for entry in entries]
    return json_response(item_list(ItemPage(added, has_more=False)))


@router.get("/{conversation_id}/items")
async def list_items(request: Request, conversation_id: str, paging: PagingQuery) -> Response:
    backend, owner = backend_and_owner(request)
    page = await backend.conversations.page(owner, conversation_id, paging.after, paging.limit, paging.newest_first)
    return json_response(item_list(page))


@router.get("/{conversation_id}/items/{item_id}")
async def retrieve_item(request: Request, conversation_id: str, item_id: str) -> Response:
    backend, owner = backend_and_owner(request)
    listed = await backend.conversations.item(owner, conversation_id, item_id)
    return json_response(listed.item)


@router.delete("/{conversation_id}/items/{item_id}")
async def delete_item(request: Request, conversation_id: str, item_id: str) -> Response:
    backend, owner = backend_and_owner(request)
    return json_response(await backend.conversations.delete_item(owner, conversation_id, item_id))


async def _new_entries(request: Request, items: list[InputItem]) -> list[Entry]:
    exchange = Exchange.of(request)
    backend = ServerState.of(request).backend
    reader = await ItemReader.prepare(items, exchange.caller, exchange.allowance, backend, "items")
    entries = await in_worker_unless_small(exchange.caller, reader.entries, opens_seals=reader.has_seals)
    return [entry.with_id(secrets.token_hex(16)) for entry in entries]
