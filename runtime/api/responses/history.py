"""Decodes a response's items, stored or sent, into the history that the loop works on."""

import itertools
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from parsers.browsing import page_of
from parsers.conversation import Json, Message, Tool
from parsers.format import Format
from runtime.agent.compacted import Compacted
from runtime.agent.history import History, ListedTool, ToolMemory
from runtime.api.body import Shape, read_as, read_if_valid
from runtime.api.responses import replaced, tool_items
from runtime.api.responses.item_ids import read_item_id
from runtime.api.responses.messages import MessageReader
from runtime.api.responses.tools import DeclaredTool, to_tools
from runtime.limits import MAX_TOOLS
from runtime.prompting.pairing import pair_results
from runtime.store.entries import Entry

_PLAIN_TYPES = {"message", "reasoning", "function_call", "function_call_output"}


class _Listing(Shape):
    server_label: str
    tools: Annotated[list[ListedTool], Field(max_length=MAX_TOOLS)]
    error: None = None


class _ToolsItem(Shape):
    tools: Annotated[list[DeclaredTool], Field(max_length=MAX_TOOLS)]


def read_history(entries: Sequence[Entry], model_format: Format, has_tool_search: bool) -> History:
    """What is known of tools comes from all the items, also from those that a compaction has replaced."""
    history = History([])
    special = [entry for entry in entries if entry.item["type"] not in _PLAIN_TYPES]
    if special:
        _add_opening_tools(history.memory, entries)
    for entry in special:
        _remember(history, entry, model_format, has_tool_search)
    if not has_tool_search:  # Nothing could load a deferred tool.
        for tool in history.memory.added.values():
            tool.is_deferred = False
    if replaced.last_compaction(special) is None:
        messages = _reader_for(special, model_format).read(entries, opens_history=True)
    else:
        messages = _read_compacted(replaced.without_replaced(entries), model_format)
    history.messages = pair_results(messages, lambda _: "input")
    return history


def _read_compacted(entries: Sequence[Entry], model_format: Format) -> list[Message]:
    position = replaced.last_compaction(entries)
    assert position is not None
    reader = _reader_for(entries, model_format)
    kept, unread = replaced.read_and_unread(entries, position)
    compacted = _compacted(entries[position], model_format)
    window = compacted.messages(reader.read(kept, opens_history=True), reader.read(unread, opens_history=False))
    return window + reader.read(entries[position + 1 :], opens_history=False)


def _reader_for(entries: Sequence[Entry], model_format: Format) -> MessageReader:
    return MessageReader(model_format, tool_items.results_of_approvals([entry.item for entry in entries]))


def _compacted(entry: Entry, model_format: Format) -> Compacted:
    record = entry.record
    assert record, "a compaction item is opened as it is read"
    if record["version"] != 1:
        return Compacted.from_record(record, "input")
    reader, memory = MessageReader(model_format, {}), ToolMemory()
    opening = [Entry(item) for item in record["instructions"]]
    _add_opening_tools(memory, opening)
    instructions = reader.read(opening, opens_history=True)
    request = reader.read(map(Entry, record["request"]), opens_history=False)
    return Compacted(record["summary"], instructions, request, record["request_is_new"], memory)


def _add_opening_tools(memory: ToolMemory, entries: Sequence[Entry]) -> None:
    for entry in itertools.takewhile(lambda entry: replaced.is_instruction(entry.item), entries):
        if entry.item["type"] == "additional_tools":
            memory.added |= _tools_in(entry.item)


def _remember(history: History, entry: Entry, model_format: Format, has_tool_search: bool) -> None:
    item, memory = entry.item, history.memory
    kind = item["type"]
    if kind == "additional_tools" or (kind == "tool_search_output" and has_tool_search):
        memory.loaded |= _tools_in(item)
    elif kind == "mcp_list_tools" and (listing := read_if_valid(_Listing, item)):
        history.listings[listing.server_label] = listing.tools
    elif kind == "code_interpreter_call" and isinstance(item.get("container_id"), str):
        memory.container = item["container_id"] or memory.container
    elif kind == "web_search_call":
        memory.browser_session = memory.browser_session or read_item_id(item["id"])[0]
        if page := page_of(tool_items.shown_page(item) or ""):
            memory.pages.append(page)
    elif kind == "compaction":
        history.memory = memory.compacted().updated_by(_compacted(entry, model_format).memory)


def _tools_in(item: Json) -> dict[str, Tool]:
    return {tool.qualified_name: tool for tool in to_tools(read_as(_ToolsItem, item, "input").tools)}
