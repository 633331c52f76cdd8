"""A history of items as a conversation's messages."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import orjson

from parsers.conversation import (
    Assistant,
    Call,
    Content,
    Image,
    Instruction,
    Json,
    Message,
    Part,
    Speech,
    Thought,
    User,
    joined,
    qualify,
)
from parsers.format import Format
from runtime.api.fields import text_only
from runtime.api.responses.foreign_items import FOREIGN_TYPES, restated
from runtime.generation.pairing import pair_results, unpaired_result
from runtime.generation.recall import is_unchanged
from runtime.generation.records import from_record
from runtime.store.entries import Entry

_GENERATED = {"reasoning", "function_call", "custom_tool_call"}


def to_messages(entries: Iterable[Entry], model_format: Format) -> list[Message]:
    messages: list[Message] = []
    for is_generated, run in groupby(_with_foreign_items_restated(entries), _is_generated):
        if is_generated:
            replies = (_reply(generation, model_format) for generation in _generations(run))
            messages += (reply for reply in replies if reply.parts)
        else:
            messages += (_given(entry.item) for entry in run)
    return pair_results(messages, lambda _: "input")


def ends_opening(item: Json) -> bool:
    """A history opens with any instructions and additional tools."""
    return item.get("role") not in ("system", "developer")


def _with_foreign_items_restated(entries: Iterable[Entry]) -> Iterator[Entry]:
    has_begun = False
    for entry in entries:
        item = entry.item
        has_begun = has_begun or ends_opening(item)
        if item["type"] in FOREIGN_TYPES:
            yield from map(Entry, restated(item))
        elif item["type"] != "additional_tools":
            yield entry
        elif has_begun:
            text = f"These tools can be called from now on:\n{orjson.dumps(item['tools']).decode()}"
            yield Entry({"type": "message", "role": "developer", "content": text})


def _generations(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Neighbouring items are one generation, unless a final answer or an item that was cut off ends it."""
    generation: list[Entry] = []
    for entry in entries:
        generation.append(entry)
        if entry.item.get("phase") == "final_answer" or entry.item.get("status") == "incomplete":
            yield generation
            generation = []
    yield generation


def _is_generated(entry: Entry) -> bool:
    return entry.item["type"] in _GENERATED or entry.item.get("role") == "assistant"


def _given(item: Json) -> Message:
    if item["type"] != "message" and item.get("name"):
        heading = f"The tool {qualify(item['namespace'], item['name'])} reports:"
        return User(joined([heading, *_content(item["output"])]))
    if item["type"] != "message":
        return unpaired_result(item["call_id"], _content(item["output"]))
    content = _content(item["content"])
    if item["role"] == "user":
        return User(content)
    return Instruction(item["role"], text_only(content, "input"))


def _reply(entries: list[Entry], model_format: Format) -> Assistant:
    """The reply as it was generated, if an entry has its record and the client has changed nothing."""
    sent = Assistant([part for entry in entries for part in _parts(entry.item)])
    for entry in entries:
        if entry.record:
            generated = from_record(entry.record, model_format)
            if is_unchanged(sent, generated):
                return generated
    return sent


def _parts(item: Json) -> list[Part]:
    if item["type"] == "message":
        if len(item["content"]) == 1 and item["content"][0]["type"] == "output_text":  # Nearly all are so.
            return [Speech(item["content"][0]["text"])]
        reasoning = [part for part in item["content"] if part["type"] == "reasoning_text"]
        spoken = [part for part in item["content"] if part["type"] != "reasoning_text"]
        if not reasoning:
            return [Speech(_text(spoken))]
        thought = Thought(_text(reasoning))
        return [thought, Speech(_text(spoken))] if spoken else [thought]
    if item["type"] == "reasoning":
        text = _text(item.get("content") or []) or _text(item["summary"], separator="\n")
        return [Thought(text)] if text else []
    raw = item["type"] == "custom_tool_call"
    arguments = item["input"] if raw else item["arguments"]
    return [Call(item["call_id"], item["name"], arguments, item.get("namespace"), raw)]


def _text(parts: list[Json], separator: str = "") -> str:
    return text_only(_content(parts, separator), "input")


def _content(parts: str | list[Json], separator: str = "\n") -> Content:
    if isinstance(parts, str):
        return [parts]
    if len(parts) == 1 and "text" in parts[0]:
        return [parts[0]["text"]]
    return joined((part["text"] if "text" in part else Image(part["image_url"]) for part in parts), separator)
