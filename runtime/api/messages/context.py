"""`context_management` and `compaction`: summarising a history, and clearing its old tool results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from parsers.conversation import Assistant, Call, Json, Message, ToolResult, text_of
from parsers.errors import InvalidRequestError
from runtime.agent.assignment import Assignment
from runtime.agent.compaction import CompactionRule
from runtime.agent.hosted import HostedTools, browser_address, python_address
from runtime.api.body import Shape, read_as
from runtime.api.messages.tools import DESCRIPTION_OPENING
from runtime.generation.service import Service
from runtime.prompting.prompts import OVERFLOW

_CLEAR_TOOL_USES = "clear_tool_uses_20250919"
_CLEARED = "[This result was cleared to make room. Call the tool again if you need it.]"
# Anthropic's defaults.
_COMPACTION_TOKENS = 150_000
_CLEARING_TOKENS = 100_000
_KEPT_CALLS = 3
_CHARACTERS_PER_TOKEN = 4


class _Amount(Shape):
    type: Literal["input_tokens", "tool_uses"]
    value: Annotated[int, Field(ge=0)]


class _Tokens(_Amount):
    type: Literal["input_tokens"]


class _Calls(_Amount):
    type: Literal["tool_uses"]


class _CompactEdit(Shape):
    trigger: _Tokens | None = None
    instructions: str | None = None
    pause_after_compaction: bool | None = None


class ClearingEdit(Shape):
    trigger: _Amount | None = None
    keep: _Calls | None = None
    clear_at_least: _Tokens | None = None
    exclude_tools: list[str] | None = None
    clear_tool_inputs: bool | list[str] | None = None


class Edit(Shape):
    """`compact_20260112` or `clear_tool_uses_20250919`. The model's format decides which thinking it sees."""

    model_config = ConfigDict(extra="allow")

    type: str


class ContextEdits(Shape):
    edits: Annotated[list[Edit], Field(max_length=16)] | None = None

    def compaction(self) -> CompactionRule | None:
        """As at Anthropic, a summary counts neither against `max_tokens` nor in the usage's totals."""
        found = self._find("compact_20260112")
        if found is None:
            return None
        edit = read_as(_CompactEdit, *found)
        threshold = max(edit.trigger.value, 1) if edit.trigger else _COMPACTION_TOKENS
        return CompactionRule(threshold, edit.instructions, bool(edit.pause_after_compaction), is_in_budget=False)

    def clearing(self) -> ClearingEdit | None:
        found = self._find(_CLEAR_TOOL_USES)
        return read_as(ClearingEdit, *found) if found else None

    def _find(self, kind: str) -> tuple[Json, str] | None:
        for index, edit in enumerate(self.edits or ()):
            if edit.type == kind:
                return edit.model_extra or {}, f"context_management.edits[{index}]"
        return None


class CompactionRequest(Shape):
    type: Literal["summarize"]
    instructions: str | None = None

    def to_rule(self) -> CompactionRule:
        return CompactionRule(instructions=(self.instructions or "").strip() or None, pauses=True, is_in_budget=False)


@dataclass(frozen=True, slots=True)
class Cleared:
    calls: int
    tokens: int

    def to_edit(self) -> Json:
        return {"type": _CLEAR_TOOL_USES, "cleared_tool_uses": self.calls, "cleared_input_tokens": self.tokens}


async def clear_old_results(edit: ClearingEdit, assignment: Assignment, service: Service) -> Cleared | None:
    """Changes the assignment's history, if that is due. The client keeps its own whole."""
    messages = assignment.history.messages
    places = [index for index, message in enumerate(messages) if isinstance(message, ToolResult)]
    trigger = edit.trigger or _Tokens(type="input_tokens", value=_CLEARING_TOKENS)
    kept_count = edit.keep.value if edit.keep else _KEPT_CALLS
    if len(places) <= kept_count or (trigger.type == "tool_uses" and len(places) <= trigger.value):
        return None
    before = await _count_tokens(messages, assignment, service)
    if trigger.type == "input_tokens" and before <= min(trigger.value, service.engine.max_tokens * 7 // 8):
        return None
    old_places = _clearable(messages, places[: len(places) - kept_count])
    shortened, count = _without_results(messages, old_places, edit, assignment.hosted)
    saved = before - await _count_tokens(shortened, assignment, service)
    if saved <= 0 or (edit.clear_at_least and saved < edit.clear_at_least.value):
        return None
    assignment.history.messages = shortened
    return Cleared(count, saved)


def _clearable(messages: Sequence[Message], places: Sequence[int]) -> list[int]:
    """Leaves out results that the model has yet to read, and those with the only description of a loaded tool."""
    last_reply = max(index for index, message in enumerate(messages) if isinstance(message, Assistant))
    return [place for place in places if place < last_reply and not _describes_tools(messages[place])]


def _describes_tools(result: Message) -> bool:
    assert isinstance(result, ToolResult)
    return any(isinstance(part, str) and DESCRIPTION_OPENING in part for part in result.content)


def _without_results(
    messages: Sequence[Message], places: Sequence[int], edit: ClearingEdit, hosted: HostedTools
) -> tuple[list[Message], int]:
    """Returns the messages with the results at `places` cleared, and how many results that was."""
    shortened = list(messages)
    excluded = set(edit.exclude_tools or ())
    inputs_of = set(edit.clear_tool_inputs) if isinstance(edit.clear_tool_inputs, list) else set()
    emptied_ids = set()
    count = 0
    for place in places:
        result = messages[place]
        assert isinstance(result, ToolResult)
        name = _name_in_request(result.call, hosted)
        if name not in excluded:
            shortened[place] = ToolResult(result.call, [_CLEARED])
            count += 1
            if edit.clear_tool_inputs is True or name in inputs_of:
                emptied_ids.add(result.call.id)
    for index, message in enumerate(messages):
        if isinstance(message, Assistant) and any(call.id in emptied_ids for call in message.calls):
            parts = [
                _emptied(part) if isinstance(part, Call) and part.id in emptied_ids else part for part in message.parts
            ]
            shortened[index] = Assistant(parts)
    return shortened, count


def _emptied(call: Call) -> Call:
    return replace(call, arguments="" if call.raw else "{}", is_tidied=False)


def _name_in_request(call: Call, hosted: HostedTools) -> str:
    address = call.namespace, call.name
    if hosted.has_python and address == python_address(hosted.format):
        return "code_execution"
    action = call.name.rpartition(".")[2]
    return "web_search" if address == browser_address(hosted.format, action) else call.name


async def _count_tokens(messages: Sequence[Message], assignment: Assignment, service: Service) -> int:
    """A history that is too long even to be encoded is counted by the characters of its results."""
    try:
        return len(await service.render(assignment.caller, assignment.conversation(messages), "messages"))
    except InvalidRequestError as error:
        if error.code != OVERFLOW:
            raise
    results = (message for message in messages if isinstance(message, ToolResult))
    characters = sum(len(text_of(result.content)) for result in results)
    return max(characters // _CHARACTERS_PER_TOKEN, service.engine.max_tokens)
