"""Reads a request into an assignment for the loop, with its history from the body, the store and sealed items."""

from collections.abc import Sequence
from dataclasses import dataclass

from parsers.errors import InvalidRequestError
from parsers.tokens.vocabulary import TokenIds
from runtime.agent.assignment import Assignment
from runtime.agent.hosted import HostedTools
from runtime.allowance import Allowance
from runtime.api.responses.history import read_history
from runtime.api.responses.item_reader import ItemReader
from runtime.api.responses.offer import Offer
from runtime.api.responses.replaced import without_replaced
from runtime.api.responses.request import ResponsesRequest
from runtime.api.state import ServerState
from runtime.generation.caller import Caller
from runtime.generation.workers import in_worker_unless_small
from runtime.responses.backend import Backend
from runtime.responses.run import HeldHistory, RunInput
from runtime.store.entries import Entry
from runtime.store.history import PackedHistory, StoredHistory


@dataclass(frozen=True, slots=True)
class ReadRequest:
    body: ResponsesRequest
    allowance: Allowance
    input: RunInput
    offer: Offer
    assignment: Assignment


async def render_request(body: ResponsesRequest, caller: Caller, allowance: Allowance, state: ServerState) -> TokenIds:
    assignment = (await read_request(body, caller, allowance, state)).assignment
    return await state.service.render(caller, assignment.conversation(), "input", assignment.truncation)


async def read_request(
    body: ResponsesRequest, caller: Caller, allowance: Allowance, state: ServerState, held: HeldHistory | None = None
) -> ReadRequest:
    """`held` is the history of the previous response, if its connection has that. The store is then not asked.

    All that has to be fetched comes first, so that the rest takes one change of thread.
    """
    service, backend = state.service, state.backend
    body.check()
    await body.choose_model(caller, service)
    if held:
        allowance.check_room(held.size)
    earlier = held or await _fetch_earlier(body, caller.owner, backend)
    caller.request_bytes += earlier.size
    reader = await ItemReader.prepare(body.items, caller, allowance, backend, "input")

    def read() -> ReadRequest:
        given = reader.entries()
        if isinstance(earlier, HeldHistory):
            run_input = _continue_held(earlier, given, body, caller.owner)
        else:
            run_input = _continue_stored(earlier, given, body)
        offer = Offer(body.tools or (), HostedTools(backend.toolbox, service.format, most_calls=body.max_tool_calls))
        history = read_history(run_input.entries, service.format, offer.has_tool_search)
        return ReadRequest(body, allowance, run_input, offer, body.to_assignment(caller, history, offer))

    return await in_worker_unless_small(caller, read, opens_seals=reader.has_seals)


async def _fetch_earlier(body: ResponsesRequest, owner: str, backend: Backend) -> PackedHistory:
    if body.conversation_id:
        return await backend.conversations.history(owner, body.conversation_id, "conversation")
    if not body.previous_response_id:
        return PackedHistory(owner)
    param = "previous_response_id"
    previous = await backend.responses.find(owner, body.previous_response_id, param)
    if previous.is_running:
        raise InvalidRequestError(f"{param}: that response is still in progress", param)
    return await backend.responses.history(previous, param)


def _continue_stored(packed: PackedHistory, given: Sequence[Entry], body: ResponsesRequest) -> RunInput:
    earlier = packed.unpack()
    if not body.conversation_id:
        earlier = _started_anew(earlier)
    return RunInput([*earlier.entries, *given], earlier.extended(given) if body.stores else None, len(given))


def _continue_held(held: HeldHistory, given: Sequence[Entry], body: ResponsesRequest, owner: str) -> RunInput:
    entries = [*without_replaced(held.entries), *given]
    stored = None
    if body.stores:
        stored = _started_anew(held.stored).extended(given) if held.stored else StoredHistory(owner).extended(entries)
    return RunInput(entries, stored, len(given))


def _started_anew(history: StoredHistory) -> StoredHistory:
    """A chain starts anew after a compaction, so that later turns don't load what it replaced."""
    entries = history.entries
    remaining = without_replaced(entries)
    return history if len(remaining) == len(entries) else StoredHistory(history.owner).extended(remaining)
