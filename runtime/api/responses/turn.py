"""Gathers a request's history, from its body, the store and sealed reasoning."""

from collections.abc import Sequence

from parsers.conversation import Conversation
from parsers.errors import InvalidRequestError
from parsers.format import Format
from parsers.tokens.vocabulary import TokenIds
from runtime.allowance import Allowance
from runtime.api.responses.hosted.history import as_plain_calls
from runtime.api.responses.hosted.offer import Offer, OfferedTools
from runtime.api.responses.item_reader import ItemReader
from runtime.api.responses.messages import to_messages
from runtime.api.responses.request import ResponsesRequest
from runtime.generation.caller import Caller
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
    """`held` is the history of the previous response, if its connection has that. The store is then not asked.

    All that has to be fetched comes first, so that the rest takes one change of thread.
    """
    body.check()
    await body.choose_model(caller, service)
    earlier: HeldHistory | PackedHistory
    if held:
        allowance.check_room(held.size)
        earlier = held
    else:
        earlier = await _earlier(body, caller.owner, backend)
    caller.request_bytes += earlier.size
    reader = await ItemReader.prepare(body.items, caller, allowance, backend, "input")

    def build() -> Turn:
        given = reader.entries()
        if isinstance(earlier, HeldHistory):
            entries, history = _continue_held(earlier, given, body, caller.owner)
        else:
            entries, history = _continue_stored(earlier, given, body)
        offer = offer_of(body, service, backend)
        conversation = conversation_of(body, entries, offer.tools(entries), service.format)
        return Turn(entries, history, len(given), conversation, offer.echo())

    return await in_worker_unless_small(caller, build, opens_seals=reader.has_seals)


def _continue_stored(
    packed: PackedHistory, given: list[Entry], body: ResponsesRequest
) -> tuple[list[Entry], History | None]:
    earlier = packed.unpack()
    if not body.conversation_id:
        earlier = _without_replaced(earlier)
    return [*earlier.entries, *given], earlier.extended(given) if body.stores else None


def _continue_held(
    held: HeldHistory, given: list[Entry], body: ResponsesRequest, owner: str
) -> tuple[list[Entry], History | None]:
    entries = [*compacted.without_replaced(held.entries), *given]
    if not body.stores:
        return entries, None
    if held.stored:
        return entries, _without_replaced(held.stored).extended(given)
    return entries, History(owner).extended(entries)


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
