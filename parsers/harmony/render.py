"""A conversation as a harmony prompt. Each message is encoded on its own, so a known one comes from the cache.

The prompt is a system message, which Descant writes; a developer message with the caller's instructions, tools and
response format; the rest of the conversation; and the start of the reply. tests/parsers/harmony/prompts has examples.
A response format that the session didn't start with is a developer message of its own, further on.
"""

from collections.abc import Sequence

import orjson

from parsers.conversation import (
    BUILT_IN,
    Assistant,
    Call,
    Conversation,
    Instruction,
    Message,
    OutputFormat,
    Speech,
    Tool,
    ToolResult,
    User,
    text_of,
)
from parsers.format_note import format_position, has_format_from_the_start
from parsers.harmony.built_in import describe_built_in_tools
from parsers.harmony.syntax import FUNCTIONS, Syntax, address
from parsers.harmony.tools import describe_tools
from parsers.harmony.typescript import comment
from parsers.tokens.vocabulary import TokenIds, joined_ids, token_ids


def render_prompt(conversation: Conversation, syntax: Syntax, system: str) -> TokenIds:
    prompt = _Prompt(syntax)
    prompt.add_plain("system", system)
    instructions = _opening_instructions(conversation)
    response_format = _response_format(conversation.output_format) if conversation.output_format else ""
    opens_with_format = has_format_from_the_start(conversation)
    if developer := _developer_text(instructions, conversation, response_format if opens_with_format else ""):
        prompt.add_plain("developer", developer)
    late_format_position = None if opens_with_format else format_position(conversation)
    open_turn_start = conversation.open_turn_start
    for index, message in enumerate(conversation.messages[len(instructions) :], len(instructions)):
        prompt.add(message, index >= open_turn_start)
        if index + 1 == late_format_position:
            prompt.add_plain("developer", response_format)
    return joined_ids([*prompt.pieces, syntax.assistant, syntax.opening(conversation)])


def system_text(conversation: Conversation, identity: str, date: str, effort_word: str) -> str:
    text = (
        f"{identity}\nKnowledge cutoff: 2024-06\nCurrent date: {date}\n\n"
        f"Reasoning: {effort_word}\n\n"
        f"{describe_built_in_tools(conversation.tools)}"
        "# Valid channels: analysis, commentary, final. Channel must be included for every message."
    )
    namespaces = sorted({tool.namespace or FUNCTIONS for tool in _functions(conversation)})
    if namespaces:
        listed = ", ".join(f"'{namespace}'" for namespace in namespaces)
        text += f"\nCalls to these tools must go to the commentary channel: {listed}."
    return text


class _Prompt:
    def __init__(self, syntax: Syntax) -> None:
        self._syntax = syntax
        self._headers: dict[str, TokenIds] = {}
        self._built_in_channel = "analysis"
        """A built-in tool answers on the channel on which it was called."""
        self._encode = syntax.vocabulary.encode
        self._end = syntax.write(syntax.end)
        self.pieces: list[TokenIds] = []

    def add(self, message: Message, in_open_turn: bool) -> None:
        if isinstance(message, User):
            role = f"user:{message.name}" if message.name else "user"
            self.add_plain(role, text_of(message.content))
        elif isinstance(message, Assistant):
            self._add_reply(message, in_open_turn)
        elif isinstance(message, ToolResult):
            self._add_result(message)
        else:  # A later instruction stays in its place, which leaves the cached prefix as it was.
            self.add_plain("developer", f"# Instructions\n\n{message.text}")

    def add_plain(self, role: str, text: str) -> None:
        if role not in self._headers:
            self._headers[role] = self._syntax.write(self._syntax.start, role, self._syntax.message)
        self.pieces += self._headers[role], self._encode(text), self._end

    def _add_result(self, result: ToolResult) -> None:
        syntax = self._syntax
        sender = syntax.write(syntax.start, address(result.call), " to=assistant")
        channel = self._built_in_channel if result.call.namespace == BUILT_IN else "commentary"
        self.pieces += sender, syntax.channel_headers[channel], self._encode(text_of(result.content)), self._end

    def _add_reply(self, reply: Assistant, in_open_turn: bool) -> None:
        syntax = self._syntax
        self._built_in_channel = "analysis"
        if in_open_turn and reply.transcript:
            if any(call.namespace == BUILT_IN for call in reply.calls):
                self._built_in_channel = _last_channel(reply.transcript, syntax)
            self.pieces += syntax.assistant, token_ids(reply.transcript)
            return
        speech_channel = "commentary" if Call in map(type, reply.parts) else "final"
        for part in reply.parts:
            if isinstance(part, Call):
                self.pieces += syntax.assistant, syntax.call_header(part), syntax.write(part.arguments, syntax.call)
            elif isinstance(part, Speech):
                self._add_on_channel(speech_channel, part.text)
            elif in_open_turn:
                self._add_on_channel("analysis", part.text)

    def _add_on_channel(self, channel: str, text: str) -> None:
        self.pieces += self._syntax.assistant, self._syntax.channel_headers[channel], self._encode(text), self._end


def _opening_instructions(conversation: Conversation) -> list[str]:
    """Those before a second developer message.

    Codex warms the cache with one developer message and its tools, and adds another with the first question. Joined to
    the first, that would come before the tools, and all of them would be prefilled again.
    """
    instructions: list[str] = []
    developer_count = 0
    for message in conversation.messages:
        if not isinstance(message, Instruction):
            break
        developer_count += message.role == "developer"
        if developer_count == 2:
            break
        instructions.append(message.text)
    return instructions


def _last_channel(transcript: Sequence[int], syntax: Syntax) -> str:
    position = len(transcript) - 1
    while position and transcript[position] != syntax.channel:
        position -= 1
    name = syntax.vocabulary.decode(transcript[position + 1 : position + 3])
    return "commentary" if name.startswith("comment") else "analysis"


def _functions(conversation: Conversation) -> list[Tool]:
    return [tool for tool in conversation.tools if tool.namespace != BUILT_IN]


def _developer_text(instructions: list[str], conversation: Conversation, response_format: str) -> str:
    sections = []
    if any(instructions):
        sections += ["# Instructions", *filter(None, instructions)]
    if functions := _functions(conversation):
        sections += ["# Tools", describe_tools(functions)]
    if response_format:
        sections.append(response_format)
    return "\n\n".join(sections)


def _response_format(output_format: OutputFormat) -> str:
    schema = {"type": "object"} if output_format.schema is None else output_format.schema
    heading = f"# Response Formats\n\n## {output_format.name}"
    return f"{heading}\n\n{comment(output_format.description)}{orjson.dumps(schema).decode()}"
