"""A request's items as entries, with their references looked up and their seals opened."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import orjson

from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from runtime.allowance import Allowance
from runtime.api.responses.items import (
    CallItem,
    CallOutputItem,
    CompactionItem,
    CompactionTrigger,
    InputItem,
    ItemReference,
    MessageItem,
    ReasoningItem,
)
from runtime.errors import not_found
from runtime.generation.caller import Caller
from runtime.prompting.sealing import COMPACTION, REASONING, Sealer
from runtime.responses.backend import Backend
from runtime.store.entries import Entry

# Most items are of these types. They are told by `type`, since `isinstance` is slow on pydantic's models.
_SELF_CONTAINED = {MessageItem, CallItem, CallOutputItem}


@dataclass(slots=True)
class ItemReader:
    """What references and seals expand to counts against the request's allowance."""

    items: Sequence[InputItem]
    param: str
    caller: Caller
    allowance: Allowance
    referenced: Mapping[str, bytes]
    sealer: Sealer
    has_seals: bool

    @classmethod
    async def prepare(
        cls, items: Sequence[InputItem], caller: Caller, allowance: Allowance, backend: Backend, param: str
    ) -> "ItemReader":
        """Fetches what reading needs from the store."""
        others = [item for item in items if type(item) not in _SELF_CONTAINED]
        references = [item.id for item in others if isinstance(item, ItemReference)]
        referenced = await backend.responses.items(caller.owner, set(references), allowance) if references else {}
        referenced_bytes = sum(len(referenced.get(item_id, b"")) for item_id in references)
        allowance.check_room(referenced_bytes)
        caller.request_bytes += referenced_bytes
        seals = [item.encrypted_content for item in others if isinstance(item, ReasoningItem | CompactionItem)]
        await backend.sealer.fetch_keys(seals)
        return cls(items, param, caller, allowance, referenced, backend.sealer, any(seals))

    def entries(self) -> list[Entry]:
        entries = []
        for index, item in enumerate(self.items):
            place = f"{self.param}[{index}]"
            if type(item) in _SELF_CONTAINED:
                entries.append(Entry(item.normalised(place)))  # type: ignore[union-attr]
            elif isinstance(item, CompactionTrigger):
                _check_is_answered(self.items[index + 1 : index + 2], place)
            else:
                entries.append(self._read(item, place))
        return entries

    def _read(self, item: InputItem, place: str) -> Entry:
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


def _check_is_answered(following: Sequence[InputItem], place: str) -> None:
    """A client that sends its whole history again has an old trigger in it, before the item that answered it."""
    if not any(isinstance(item, CompactionItem | ItemReference) for item in following):
        raise InvalidRequestError(f"{place}: a compaction_trigger has to be the last item of a response's input", place)
