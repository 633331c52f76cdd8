"""Gathers a request's history, from its body, the store and sealed reasoning."""

from collections.abc import Sequence
from dataclasses import dataclass

from parsers.conversation import Conversation
from parsers.errors import InvalidRequestError
from runtime.api.responses.backend import Backend
from runtime.api.responses.items import InputItem, ItemReference, ReasoningItem
from runtime.api.responses.messages import to_messages
from runtime.api.responses.request import ResponsesRequest
from runtime.errors import not_found
from runtime.generation.plan import Caller
from runtime.generation.service import Service
from runtime.store.history import Chain, Entry, extend


@dataclass(slots=True)
class Turn:
    earlier: Chain
    given: Sequence[Entry]
    conversation: Conversation


async def read_turn(body: ResponsesRequest, caller: Caller, service: Service, backend: Backend) -> Turn:
    body.check()
    service.check_model(body.model)
    earlier = await _earlier(body, caller.owner, backend)
    given = await to_entries(body.items, caller.owner, backend, "input")
    conversation = body.to_conversation(to_messages([*(link.entry for link in earlier), *given], service.format))
    if body.truncation == "auto":
        conversation = await service.truncated(caller, conversation, body.max_output_tokens)
    return Turn(earlier, given, conversation)


async def to_entries(items: Sequence[InputItem], owner: str, backend: Backend, param: str) -> list[Entry]:
    references = {item.id for item in items if isinstance(item, ItemReference)}
    referenced = await backend.responses.items(owner, references) if references else {}
    entries = []
    for index, item in enumerate(items):
        place = f"{param}[{index}]"
        if isinstance(item, ItemReference):
            if item.id not in referenced:
                raise not_found("item", item.id, place)
            entries.append(referenced[item.id])
        elif isinstance(item, ReasoningItem) and item.encrypted_content:
            sealed = await backend.sealer.open(owner, item.encrypted_content, f"{place}.encrypted_content")
            reasoning = item.normalised(place)
            if not any(part.get("text") for part in reasoning["content"]):
                reasoning["content"] = [{"type": "reasoning_text", "text": sealed["text"]}]
            entries.append(Entry(reasoning, sealed["record"]))
        else:
            entries.append(Entry(item.normalised(place)))
    return entries


async def _earlier(body: ResponsesRequest, owner: str, backend: Backend) -> Chain:
    if body.conversation_id:
        return extend(owner, (), await backend.conversations.entries(owner, body.conversation_id, "conversation"))
    if not body.previous_response_id:
        return ()
    param = "previous_response_id"
    previous = await backend.responses.get(owner, body.previous_response_id, param)
    if previous.is_running:
        raise InvalidRequestError(f"{param}: that response is still in progress", param)
    return await backend.responses.chain(previous, param)
