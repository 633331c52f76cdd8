"""A conversation as the `messages` of a chat template. Whatever the template lacks is written as text.

Users' text is shielded on its way in, and the tags that are written here are not. A reply whose generated ids are known
goes in as a stand-in that holds `PLACEHOLDER`, and `splice` then puts the ids in its place.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from parsers.calls.functions import ShownCall, arguments_text, declaration, dump, leading_instructions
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
    joined,
    qualify,
)
from parsers.template.dialect import Dialect
from parsers.template.wire import Wire
from parsers.tokens.markup import secret_word, shield

PLACEHOLDER = secret_word()
_OTHER_SPEAKER = {"user": "assistant", "assistant": "user"}
_NOTHING_TO_SAY = "..."  # Some templates refuse an empty message.


class RepeatedReply(NamedTuple):
    """A reply that the prompt repeats by its ids."""

    transcript: Sequence[int]
    previous_role: str


@dataclass(slots=True)
class _Entry:
    role: str
    content: list[str | Image] | None
    fields: Json = field(default_factory=dict)
    improvised: bool = False
    """It stands in for a role that the template lacks, so it joins the user messages next to it."""

    @property
    def takes_a_turn(self) -> bool:
        return self.role in _OTHER_SPEAKER and "tool_calls" not in self.fields


class Messages:
    def __init__(self, conversation: Conversation, wire: Wire, dialect: Dialect, repeats_from: int | None) -> None:
        """Transcripts are used from the message at `repeats_from` on, or not at all."""
        self._wire = wire
        self._syntax = wire.family.calls[0]
        self._dialect = dialect
        self._entries: list[_Entry] = []
        self._last_speaker = ""
        self._generated_ids: dict[str, str] = {}
        self.repeats: list[RepeatedReply] = []
        """One for each `PLACEHOLDER` in the messages."""

        messages = conversation.messages
        instructions = leading_instructions(conversation)
        self._add_system(conversation, instructions)
        if self._lacks_a_question(messages):
            self._add(_Entry("user", [_NOTHING_TO_SAY]))
        for index in range(len(instructions), len(messages)):
            message = messages[index]
            if isinstance(message, Instruction):
                self._add_as_system(self._shield(message.text), dialect.has_late_system)
            elif isinstance(message, User):
                fields = {"name": self._shield(message.name)} if message.name else {}
                self._add(_Entry("user", self._shield_content(message.content), fields))
            elif isinstance(message, ToolResult):
                self._add_result(message)
            else:
                is_answered = index + 1 < len(messages) and isinstance(messages[index + 1], ToolResult)
                self._add_reply(message, may_repeat=is_answered and repeats_from is not None and index >= repeats_from)

    def as_json(self) -> list[Json]:
        return [{"role": entry.role, "content": self._content(entry), **entry.fields} for entry in self._entries]

    def _add_system(self, conversation: Conversation, instructions: list[str]) -> None:
        sections = [self._shield(text) for text in instructions]
        how_to_call = ""
        if conversation.tools and not self._dialect.lists_tools:
            declarations = [declaration(tool) for tool in conversation.tools]
            listing, how_to_call = self._wire.family.tool_prompt(declarations, self._syntax)
            sections.append(self._shield(listing))
        if how_to_call:
            # It comes last, so that it also shows a turn ending after a call. Small models go on calling otherwise.
            sections.append(how_to_call)
        if sections:
            self._add_as_system("\n\n".join(sections), self._dialect.has_system)

    def _lacks_a_question(self, messages: Sequence[Message]) -> bool:
        """Agents trim old messages off a history, and some start with instructions alone."""
        if self._last_speaker:  # The instructions have become a user message.
            return False
        spoken = [message for message in messages if isinstance(message, User | Assistant)]
        if spoken and isinstance(spoken[0], Assistant) and self._dialect.opens_with_question:
            return True
        return self._dialect.needs_a_question and not any(isinstance(message, User) for message in spoken)

    def _add_as_system(self, text: str, is_supported: bool) -> None:
        if is_supported:
            self._add(_Entry("system", [text]))
        else:
            self._add(_Entry("user", [text], improvised=True))

    def _add_result(self, result: ToolResult) -> None:
        content = self._shield_content(result.content)
        name = self._name(result.call)
        if self._dialect.shows_results:
            self._add(_Entry("tool", content, {"tool_call_id": self._id(result.call), "name": name}))
            return
        if self._dialect.has_response_tags:
            content = ["<tool_response>\n", *content, "\n</tool_response>"]
        else:  # Without a question to answer, SmolLM2 makes the same call again.
            content = [f"The result of {name} is: ", *content, "\nWhat follows from that?"]
        self._add(_Entry("user", content, improvised=True))

    def _add(self, entry: _Entry) -> None:
        if self._entries and self._must_join(self._entries[-1], entry):
            last = self._entries[-1]
            last.content = [*(last.content or ()), "\n\n", *(entry.content or ())]
            last.improvised = True
            return
        if entry.takes_a_turn:
            if self._dialect.alternates and entry.role == self._last_speaker:
                # Only calls and results have come since, and Mistral's templates don't count those as a turn.
                self._entries.append(_Entry(_OTHER_SPEAKER[entry.role], [_NOTHING_TO_SAY]))
            self._last_speaker = entry.role
        self._entries.append(entry)

    def _must_join(self, last: _Entry, entry: _Entry) -> bool:
        if last.role != entry.role or not (last.takes_a_turn and entry.takes_a_turn):
            return False
        return last.improvised or entry.improvised or self._dialect.alternates

    def _add_reply(self, reply: Assistant, may_repeat: bool) -> None:
        previous_role = self._entries[-1].role if self._entries else "assistant"
        if may_repeat and reply.transcript and previous_role != "assistant":
            self.repeats.append(RepeatedReply(reply.transcript, previous_role))
            self._add_stand_in(reply.calls, reply.transcript)
            return
        # A parser keeps the line breaks that stand before a tag, and the template writes them again.
        reasoning = reply.reasoning.removesuffix(_leading_line_breaks(self._wire.thought.closing))
        text = reply.text
        if reply.calls:
            text = text.removesuffix(_leading_line_breaks(self._syntax.section_opening))
        fields = {self._dialect.reasoning_key: self._shield(reasoning)} if reasoning else {}
        calls = [self._shown(call) for call in reply.calls]
        if calls:
            self._add_calls(self._shield(text), calls, fields)
        elif text or reasoning or self._dialect.takes_empty_reply:
            self._add(_Entry("assistant", [self._shield(text)], fields))

    def _add_calls(self, text: str, calls: list[ShownCall], fields: Json) -> None:
        dialect = self._dialect
        if not dialect.writes_calls:
            written = self._syntax.write(calls).lstrip("\n")
            self._add(_Entry("assistant", [f"{text}\n{written}" if text else written], fields))
            return
        if text and not dialect.writes_text_before_calls:
            self._add(_Entry("assistant", [text], fields | {"end_turn": False}))
            text, fields = "", {}
        content: list[str | Image] | None = [text]
        if not text and dialect.wants_null_content:
            content = None
        self._add(_Entry("assistant", content, fields | {"tool_calls": [dialect.shape.call(call) for call in calls]}))

    def _add_stand_in(self, calls: list[Call], transcript: Sequence[int]) -> None:
        """A template that writes calls also needs them to write their results, so they stay, without arguments."""
        if not self._dialect.writes_calls:
            self._add(_Entry("assistant", [PLACEHOLDER]))
            return
        if "{id}" in self._syntax.call:  # The results have to answer the ids that the model wrote.
            ids = self._syntax.ids_in(self._wire.vocabulary.decode(transcript))
            if len(ids) == len(calls):
                self._generated_ids |= {call.id: generated for call, generated in zip(calls, ids, strict=True)}
        stand_ins: list[ShownCall] = []
        for call in calls:
            arguments = {} if stand_ins else {"text": PLACEHOLDER}
            stand_ins.append(ShownCall(self._name(call), self._id(call), arguments, dump(arguments)))
        self._add_calls("", stand_ins, {})

    def _shown(self, call: Call) -> ShownCall:
        text = arguments_text(call)
        return ShownCall(self._name(call), self._id(call), self._mapping(text), self._shield(text))

    def _mapping(self, text: str) -> Json:
        """Arguments that are no JSON object, as a cut-off call's are, are shown as one string."""
        try:
            arguments = json.loads(text)
            dump(arguments).encode()  # It fails on an escape that is half a character.
            if isinstance(arguments, dict):
                return shield(arguments, self._wire.vocabulary)
        except (ValueError, RecursionError):
            pass
        return {"arguments": self._shield(text)}

    def _name(self, call: Call) -> str:
        return self._shield(qualify(call.namespace, call.name))

    def _id(self, call: Call) -> str:
        return self._shield(self._generated_ids.get(call.id, call.id))

    def _shield(self, text: str) -> str:
        return shield(text, self._wire.vocabulary)

    def _shield_content(self, content: Content) -> list[str | Image]:
        return [self._shield(part) if isinstance(part, str) else part for part in joined(content, "")]

    def _content(self, entry: _Entry) -> Any:
        if entry.content is None:
            return None
        parts = joined(entry.content, "")
        if any(isinstance(part, Image) for part in parts):
            return [{"type": "text", "text": part} if isinstance(part, str) else {"type": "image"} for part in parts]
        return self._dialect.shape.content("".join(map(str, parts)))


def _leading_line_breaks(marker: str) -> str:
    return marker.removesuffix(marker.lstrip("\n"))
