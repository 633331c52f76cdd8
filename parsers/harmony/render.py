"""A conversation as a harmony prompt. Each message is encoded on its own, so a known one comes from the cache."""

import functools
import itertools

import orjson

from parsers.conversation import (
    Assistant,
    Call,
    Conversation,
    Instruction,
    OutputFormat,
    Speech,
    ToolResult,
    User,
    text_of,
)
from parsers.format import FormatSettings
from parsers.harmony.syntax import FUNCTIONS, Syntax, address
from parsers.harmony.tools import describe_tools
from parsers.harmony.typescript import comment
from parsers.tokens.vocabulary import TokenIds, token_ids

DEFAULT_IDENTITY = "You are ChatGPT, a large language model trained by OpenAI."


def render_prompt(conversation: Conversation, syntax: Syntax, settings: FormatSettings, effort_word: str) -> TokenIds:
    header = functools.cache(lambda role: syntax.write(syntax.start, role, syntax.message))

    def plain(role: str, text: str) -> TokenIds:
        return header(role) + syntax.write(text, syntax.end)

    messages = conversation.messages
    leading = list(itertools.takewhile(lambda message: isinstance(message, Instruction), messages))
    ids = plain("system", _system_text(conversation, settings, effort_word))
    if developer := _developer_text([m.text for m in leading if isinstance(m, Instruction)], conversation):
        ids += plain("developer", developer)
    open_turn_start = conversation.open_turn_start
    for index, message in enumerate(messages[len(leading) :], len(leading)):
        if isinstance(message, User):
            ids += plain(f"user:{message.name}" if message.name else "user", text_of(message.content))
        elif isinstance(message, Assistant):
            ids += _assistant(message, syntax, in_open_turn=index >= open_turn_start)
        elif isinstance(message, ToolResult):
            ids += syntax.write(syntax.start, address(message.call), " to=assistant")
            ids += syntax.channel_headers["commentary"]
            ids += syntax.write(text_of(message.content), syntax.end)
        else:  # A later instruction stays in its place, which leaves the cached prefix as it was.
            ids += plain("developer", f"# Instructions\n\n{message.text}")
    ids += syntax.assistant + syntax.opening(conversation)
    return ids


def _system_text(conversation: Conversation, settings: FormatSettings, effort_word: str) -> str:
    text = (
        f"{settings.identity or DEFAULT_IDENTITY}\nKnowledge cutoff: 2024-06\nCurrent date: {settings.today()}\n\n"
        f"Reasoning: {effort_word}\n\n"
        "# Valid channels: analysis, commentary, final. Channel must be included for every message."
    )
    if namespaces := sorted({tool.namespace or FUNCTIONS for tool in conversation.tools}):
        listed = ", ".join(f"'{namespace}'" for namespace in namespaces)
        text += f"\nCalls to these tools must go to the commentary channel: {listed}."
    return text


def _developer_text(instructions: list[str], conversation: Conversation) -> str:
    sections = ["# Instructions", *filter(None, instructions)] if any(instructions) else []
    if conversation.tools:
        sections += ["# Tools", describe_tools(conversation.tools)]
    if conversation.output_format:
        sections += ["# Response Formats", _response_format(conversation.output_format)]
    return "\n\n".join(sections)


def _response_format(output_format: OutputFormat) -> str:
    schema = {"type": "object"} if output_format.schema is None else output_format.schema
    return f"## {output_format.name}\n\n{comment(output_format.description)}{orjson.dumps(schema).decode()}"


def _assistant(message: Assistant, syntax: Syntax, in_open_turn: bool) -> TokenIds:
    if in_open_turn and message.transcript:
        return syntax.assistant + token_ids(message.transcript)
    ids = token_ids()
    speech_channel = "commentary" if message.calls else "final"
    for part in message.parts:
        if isinstance(part, Call):
            ids += syntax.assistant + syntax.call_header(part) + syntax.write(part.arguments, syntax.call)
        elif isinstance(part, Speech) or in_open_turn:
            ids += syntax.assistant + syntax.channel_headers[speech_channel if isinstance(part, Speech) else "analysis"]
            ids += syntax.write(part.text, syntax.end)
    return ids
