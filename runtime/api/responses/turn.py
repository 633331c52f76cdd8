"""Gathers a request's history, from its body, the store and sealed reasoning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import orjson

from parsers.conversation import Conversation, Json
from parsers.errors import InvalidRequestError
from parsers.format import Format
from parsers.tokens.vocabulary import TokenIds
from runtime.allowance import Allowance
from runtime.api.responses.hosted.history import as_plain_calls
from runtime.api.responses.hosted.offer import Offer, OfferedTools
from runtime.api.responses.items import CompactionItem, CompactionTrigger, InputItem, ItemReference, ReasoningItem
from runtime.api.responses.messages import to_messages
from runtime.api.responses.request import ResponsesRequest
from runtime.errors import not_found
from runtime.generation.caller import Caller
from runtime.generation.sealing import COMPACTION, REASONING, Sealer
from runtime.generation.service import Service
from runtime.generation.workers import in_worker_unless_small
from runtime.responses import compacted
from runtime.responses.backend import Backend
from runtime.responses.run import HeldHistory, Turn
from runtime.store.entries import Entry
from runtime.store.history import History, PackedHistory


async def render_request(
    body: ResponsesRequest, caller: Caller, allowance: Allowance, service: Service, backend: Backend
) -> TokenIds:
    turn = await read_turn(body, caller, allowance, service, backend)
    return await service.render(caller, turn.conversation, "input", body.to_truncation())


async def read_turn(
    body: ResponsesRequest,
    caller: Caller,
    allowance: Allowance,
    service: Service,
    backend: Backend,
    held: HeldHistory | None = None,
) -> Turn:
    """`held` is the history of the previous response, if its connection has that. The store is then not asked."""
    body.check()
    await body.choose_model(caller, service)
    if held:
        return await _continue_held(body, caller, allowance, service, backend, held)
    packed = await _earlier(body, caller.owner, backend)
    caller.request_bytes += packed.size
    given = await to_entries(body.items, caller, allowance, backend, "input")

    def build() -> Turn:
        earlier = packed.unpack()
        if not body.conversation_id:
            earlier = _without_replaced(earlier)
        entries = [*earlier.entries, *given]
        history = earlier.extended(given) if body.stores else None
        offered = offer_of(body, service, backend).tools(entries)
        return Turn(entries, history, len(given), conversation_of(body, entries, offered, service.format))

    return await in_worker_unless_small(caller, build)


async def _continue_held(
    body: ResponsesRequest, caller: Caller, allowance: Allowance, service: Service, backend: Backend, held: HeldHistory
) -> Turn:
    allowance.check_room(held.size)
    given = await to_entries(body.items, caller, allowance, backend, "input")
    caller.request_bytes += held.size

    def build() -> Turn:
        entries = [*compacted.without_replaced(held.entries), *given]
        history = None
        if body.stores and held.stored:
            history = _without_replaced(held.stored).extended(given)
        elif body.stores:
            history = History(caller.owner).extended(entries)
        offered = offer_of(body, service, backend).tools(entries)
        return Turn(entries, history, len(given), conversation_of(body, entries, offered, service.format))

    return await in_worker_unless_small(caller, build)


def offer_of(body: ResponsesRequest, service: Service, backend: Backend) -> Offer:
    return Offer(body.tools or (), backend.toolbox, service.format)


def conversation_of(
    body: ResponsesRequest, entries: Sequence[Entry], offered: OfferedTools, model_format: Format
) -> Conversation:
    plain = as_plain_calls(compacted.expanded(entries), model_format)
    return body.to_conversation(to_messages(plain, model_format), offered)


def _without_replaced(history: History) -> History:
    """A chain starts anew after a compaction, so that later turns don't load what it replaced."""
    entries = history.entries
    remaining = compacted.without_replaced(entries)
    return history if len(remaining) == len(entries) else History(history.owner).extended(remaining)


async def to_entries(
    items: Sequence[InputItem], caller: Caller, allowance: Allowance, backend: Backend, param: str
) -> list[Entry]:
    """What references and sealed reasoning expand to counts against the request's allowance."""
    references = [item.id for item in items if isinstance(item, ItemReference)]
    referenced = await backend.responses.items(caller.owner, set(references), allowance) if references else {}
    referenced_bytes = sum(len(referenced.get(item_id, b"")) for item_id in references)
    allowance.check_room(referenced_bytes)
    caller.request_bytes += referenced_bytes
    sealed = (item.encrypted_content for item in items if isinstance(item, ReasoningItem | CompactionItem))
    await backend.sealer.fetch_keys(sealed)
    reader = _ItemReader(caller, referenced, backend.sealer, allowance)

    def read_all() -> list[Entry]:
        entries = []
        for index, item in enumerate(items):
            if isinstance(item, CompactionTrigger):
                _check_is_answered(items[index + 1 : index + 2], f"{param}[{index}]")
            else:
                entries.append(reader.read(item, f"{param}[{index}]"))
        return entries

    return await in_worker_unless_small(caller, read_all)


def _check_is_answered(following: Sequence[InputItem], place: str) -> None:
    """A client that sends its whole history again has an old trigger in it, before the item that answered it."""
    if not any(isinstance(item, CompactionItem | ItemReference) for item in following):
        raise InvalidRequestError(f"{place}: a compaction_trigger has to be the last item of a response's input", place)


@dataclass(slots=True)
class _ItemReader:
    caller: Caller
    referenced: Mapping[str, bytes]
    sealer: Sealer
    allowance: Allowance

    def read(self, item: InputItem, place: str) -> Entry:
        assert not isinstance(item, CompactionTrigger)
        if isinstance(item, ItemReference):
            if item.id not in self.referenced:
                raise not_found("item", item.id, place)
            self.allowance.spend(self.referenced[item.id])
            return Entry.loads(self.referenced[item.id])
        normalised = item.normalised(place)
        if isinstance(item, CompactionItem):
            return Entry(normalised, self._open(item.encrypted_content, COMPACTION, place))
        if not (isinstance(item, ReasoningItem) and item.encrypted_content):
            return Entry(normalised)
        sealed = self._open(item.encrypted_content, REASONING, place)
        if not any(part.get("text") for part in normalised["content"]):
            normalised["content"] = [{"type": "reasoning_text", "text": sealed["text"]}]
        return Entry(normalised, sealed["record"])

    def _open(self, sealed: str, kind: str, place: str) -> Json:
        opened = self.sealer.open(self.caller.owner, sealed, f"{place}.encrypted_content", kind)
        self.allowance.spend(opened)
        self.caller.request_bytes += len(opened)
        content: Json = orjson.loads(opened)
        return content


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
