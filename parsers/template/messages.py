"""A conversation as the `messages` of a chat template. Whatever the template lacks is written as text."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from parsers.calls.functions import arguments_text, declaration, dump, leading_instructions, requirements
from parsers.conversation import (
    Assistant,
    Call,
    Content,
    Conversation,
    Image,
    Instruction,
    Json,
    Message,
    ToolResult,
    User,
    qualify,
)
from parsers.template.dialect import CALL, END_CALL, END_RESPONSE, RESPONSE, Dialect
from parsers.template.jinja import JsonText
from parsers.tokens.markup import shield
from parsers.tokens.vocabulary import Vocabulary

TRANSCRIPT = "t" + secrets.token_hex(12)
"""Stands for a generation that is repeated by its ids."""

_TOOLS_INTRODUCTION = "You can call these functions:"
_CALL_SYNTAX = f"""The result of a call comes back in the next message. To call a function, write:
{CALL}
{{"name": "the function's name", "arguments": {{"a parameter": "its value"}}}}
{END_CALL}"""


@dataclass(slots=True)
class _Turn:
    role: str
    content: list[str | Image]
    fields: Json = field(default_factory=dict)
    improvised: bool = False
    """It stands in for a role that the template lacks, so it joins the user turns next to it."""


class Messages:
    """Users' text is shielded on its way in; the tags that are written here are not."""

    def __init__(self, conversation: Conversation, dialect: Dialect, vocabulary: Vocabulary) -> None:
        self._dialect = dialect
        self._vocabulary = vocabulary
        self._turns: list[_Turn] = []
        self.transcripts: list[Sequence[int]] = []
        """One for each `TRANSCRIPT` in the messages."""
        instructions, open_turn_start = leading_instructions(conversation), conversation.open_turn_start
        self._add_system(conversation, instructions)
        for index in range(len(instructions), len(conversation.messages)):
            self._add_message(conversation.messages[index], in_open_turn=index >= open_turn_start)

    def as_json(self) -> list[Json]:
        return [{"role": turn.role, "content": self._content(turn.content), **turn.fields} for turn in self._turns]

    def _add_system(self, conversation: Conversation, instructions: list[str]) -> None:
        sections = [self._shield(text) for text in instructions]
        describes_tools = conversation.tools and not self._dialect.has_tools
        if describes_tools:
            listing = (self._shield(dump(declaration(tool))) for tool in conversation.tools)
            sections.append("\n".join([_TOOLS_INTRODUCTION, *listing]))
        if sentences := requirements(conversation):
            sections.append(self._shield("\n".join(sentences)))
        if describes_tools:
            # It comes last, so that it also shows a turn ending after a call. Small models go on calling otherwise.
            sections.append(_CALL_SYNTAX)
        if sections:
            self._add_as("system", self._dialect.has_system, ["\n\n".join(sections)])

    def _add_message(self, message: Message, in_open_turn: bool) -> None:
        if isinstance(message, Instruction):
            self._add_as("system", self._dialect.has_late_system, [self._shield(message.text)])
        elif isinstance(message, User):
            fields = {"name": self._shield(message.name)} if message.name else {}
            self._add(_Turn("user", self._shield_all(message.content), fields))
        elif isinstance(message, Assistant):
            self._turns.append(self._assistant(message, in_open_turn))
        elif self._dialect.has_tools:
            fields = {"tool_call_id": self._shield(message.call.id), "name": self._name(message.call)}
            self._turns.append(_Turn("tool", self._shield_all(message.content), fields))
        else:
            self._add(_Turn("user", self._written_result(message), improvised=True))

    def _written_result(self, result: ToolResult) -> list[str | Image]:
        content = self._shield_all(result.content)
        if self._dialect.has_response_tags:
            return [f"{RESPONSE}\n", *content, f"\n{END_RESPONSE}"]
        # Without a question to answer, SmolLM2 makes the same call again.
        return [f"The result of {self._name(result.call)} is: ", *content, "\nWhat follows from that?"]

    def _add_as(self, role: str, supported: bool, content: list[str | Image]) -> None:
        self._add(_Turn(role, content) if supported else _Turn("user", content, improvised=True))

    def _add(self, turn: _Turn) -> None:
        last = self._turns[-1] if self._turns else None
        if (
            last
            and last.role == turn.role == "user"
            and (last.improvised or turn.improvised or self._dialect.alternates)
        ):
            last.content += ["\n\n", *turn.content]
            last.improvised = True
        else:
            self._turns.append(turn)

    def _assistant(self, message: Assistant, in_open_turn: bool) -> _Turn:
        if in_open_turn and message.transcript:
            self.transcripts.append(message.transcript)
            return _Turn("assistant", [TRANSCRIPT])
        text, calls = self._shield(message.text), message.calls
        fields: Json = {}
        if in_open_turn and message.reasoning:
            fields["reasoning_content"] = self._shield(message.reasoning)
        if calls and self._dialect.has_tools:
            fields["tool_calls"] = [self._native_call(call) for call in calls]
        elif calls:
            text = "\n".join(filter(None, [text, *map(self._written_call, calls)]))
        return _Turn("assistant", [text], fields)

    def _native_call(self, call: Call) -> Json:
        function = {"name": self._name(call), "arguments": JsonText(self._shield(arguments_text(call)))}
        return {"id": self._shield(call.id), "type": "function", "function": function}

    def _written_call(self, call: Call) -> str:
        arguments = self._shield(arguments_text(call))
        return f'{CALL}\n{{"name": {dump(self._name(call))}, "arguments": {arguments}}}\n{END_CALL}'

    def _name(self, call: Call) -> str:
        return self._shield(qualify(call.namespace, call.name))

    def _shield(self, text: str) -> str:
        return shield(text, self._vocabulary)

    def _shield_all(self, content: Content) -> list[str | Image]:
        return [self._shield(part) if isinstance(part, str) else part for part in _joined(content)]

    def _content(self, content: Content) -> str | list[Json]:
        parts = _joined(content)
        if any(isinstance(part, Image) for part in parts):
            return [{"type": "text", "text": part} if isinstance(part, str) else {"type": "image"} for part in parts]
        return self._dialect.content("".join(map(str, parts)))


def _joined(content: Iterable[str | Image]) -> list[str | Image]:
    parts: list[str | Image] = []
    for part in content:
        if parts and isinstance(part, str) and isinstance(parts[-1], str):
            parts[-1] += part
        else:
            parts.append(part)
    return parts
