"""Gathers a request's history, from its body, the store and sealed reasoning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import orjson

from parsers.errors import InvalidRequestError
from parsers.tokens.vocabulary import TokenIds
from runtime.allowance import Allowance
from runtime.api.responses.items import InputItem, ItemReference, ReasoningItem
from runtime.api.responses.messages import to_messages
from runtime.api.responses.request import ResponsesRequest
from runtime.errors import not_found
from runtime.generation.caller import Caller
from runtime.generation.sealing import Sealer
from runtime.generation.service import Service
from runtime.generation.workers import in_worker_unless_small
from runtime.responses.backend import Backend
from runtime.responses.run import Turn
from runtime.store.entries import Entry
from runtime.store.history import PackedHistory


async def render_request(
    body: ResponsesRequest, caller: Caller, allowance: Allowance, service: Service, backend: Backend
) -> TokenIds:
    turn = await read_turn(body, caller, allowance, service, backend)
    return await service.render(caller, turn.conversation, "input", body.to_truncation())


async def read_turn(
    body: ResponsesRequest, caller: Caller, allowance: Allowance, service: Service, backend: Backend
) -> Turn:
    body.check()
    service.check_model(body.model)
    packed = await _earlier(body, caller.owner, backend)
    caller.request_bytes += packed.size
    given = await to_entries(body.items, caller, allowance, backend, "input")

    def build() -> Turn:
        earlier = packed.unpack()
        conversation = body.to_conversation(to_messages([*earlier.entries, *given], service.format))
        return Turn(earlier.extended(given) if body.stores else None, len(given), conversation)

    return await in_worker_unless_small(caller, build)


async def to_entries(
    items: Sequence[InputItem], caller: Caller, allowance: Allowance, backend: Backend, param: str
) -> list[Entry]:
    """What references and sealed reasoning expand to counts against the request's allowance."""
    references = [item.id for item in items if isinstance(item, ItemReference)]
    referenced = await backend.responses.items(caller.owner, set(references), allowance) if references else {}
    referenced_bytes = sum(len(referenced.get(item_id, b"")) for item_id in references)
    allowance.check_room(referenced_bytes)
    caller.request_bytes += referenced_bytes
    await backend.sealer.fetch_keys(item.encrypted_content for item in items if isinstance(item, ReasoningItem))
    reader = _ItemReader(caller, referenced, backend.sealer, allowance)

    def read_all() -> list[Entry]:
        return [reader.read(item, f"{param}[{index}]") for index, item in enumerate(items)]

    return await in_worker_unless_small(caller, read_all)


@dataclass(slots=True)
class _ItemReader:
    caller: Caller
    referenced: Mapping[str, bytes]
    sealer: Sealer
    allowance: Allowance

    def read(self, item: InputItem, place: str) -> Entry:
        if isinstance(item, ItemReference):
            if item.id not in self.referenced:
                raise not_found("item", item.id, place)
            self.allowance.spend(self.referenced[item.id])
            return Entry.loads(self.referenced[item.id])
        normalised = item.normalised(place)
        if not (isinstance(item, ReasoningItem) and item.encrypted_content):
            return Entry(normalised)
        opened = self.sealer.open(self.caller.owner, item.encrypted_content, f"{place}.encrypted_content")
        self.allowance.spend(opened)
        self.caller.request_bytes += len(opened)
        sealed = orjson.loads(opened)
        if not any(part.get("text") for part in normalised["content"]):
            normalised["content"] = [{"type": "reasoning_text", "text": sealed["text"]}]
        return Entry(normalised, sealed["record"])


async def _earlier(body: ResponsesRequest, owner: str, backend: Backend) -> PackedHistory:
    if body.conversation_id:
        return await backend.conversations.history(owner, body.conversation_id, "conversation")
    if not body.previous_response_id:
        return PackedHistory(owner)
    param = "previous_response_id"
    previous = await backend.responses.find(owner, body.previous_response_id, param)
    if previous.is_running:
        raise InvalidRequestError(f"{param}: that response is still in progress", param)
    return await backend.responses.history(previous, param)
