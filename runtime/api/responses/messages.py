"""A history of items as a conversation's messages."""

from collections.abc import Iterable, Iterator
from itertools import groupby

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
    ToolResult,
    User,
)
from parsers.errors import InvalidRequestError
from parsers.format import Format
from runtime.api.fields import joined, text_only
from runtime.generation.recall import is_unchanged
from runtime.generation.records import from_record
from runtime.store.entries import Entry

_GENERATED = {"reasoning", "function_call", "custom_tool_call"}


def to_messages(entries: Iterable[Entry], model_format: Format) -> list[Message]:
    messages: list[Message] = []
    calls: dict[str, Call] = {}
    for is_generated, run in groupby(entries, _is_generated):
        if not is_generated:
            messages += (_given(entry.item, calls) for entry in run)
            continue
        for generation in _generations(run):
            step = _step(generation, model_format)
            if step.parts:
                messages.append(step)
                calls.update((call.id, call) for call in step.calls)
    return messages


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


def _given(item: Json, calls: dict[str, Call]) -> Message:
    if item["type"] == "message":
        content = _content(item["content"])
        return User(content) if item["role"] == "user" else Instruction(item["role"], text_only(content, "input"))
    if item["call_id"] not in calls:
        raise InvalidRequestError(f"input: no earlier tool call has the call_id {item['call_id'][:200]!r}", "input")
    return ToolResult(calls[item["call_id"]], _content(item["output"]))


def _step(entries: list[Entry], model_format: Format) -> Assistant:
    """What the client changed wins over what was recorded."""
    sent = Assistant([part for entry in entries if (part := _part(entry.item))])
    recorded = (from_record(entry.record, model_format) for entry in entries if entry.record)
    return next((generated for generated in recorded if is_unchanged(sent, generated)), sent)


def _part(item: Json) -> Part | None:
    if item["type"] == "message":
        return Speech(text_only(_content(item["content"], ""), "input"))
    if item["type"] == "reasoning":
        text = text_only(_content(item.get("content") or [], ""), "input")
        text = text or text_only(_content(item["summary"]), "input")
        return Thought(text) if text else None
    raw = item["type"] == "custom_tool_call"
    return Call(item["call_id"], item["name"], item["input" if raw else "arguments"], item.get("namespace"), raw)


def _content(parts: str | list[Json], separator: str = "\n") -> Content:
    if isinstance(parts, str):
        return [parts]
    if len(parts) == 1 and "text" in parts[0]:
        return [parts[0]["text"]]
    return joined((part["text"] if "text" in part else Image(part["image_url"]) for part in parts), separator)
