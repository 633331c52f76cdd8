"""A conversation to prompt ids, in Llama 3's framing."""

import datetime

import orjson

from parsers.calls.functions import arguments_text, dump, leading_instructions
from parsers.conversation import (
    Assistant,
    Call,
    Content,
    Conversation,
    Instruction,
    Json,
    User,
    qualify,
)
from parsers.llama.conventions import CODE_TOOL, END_FUNCTION_TAG, FUNCTION_TAG, PYTHON_TAG, SEARCH_TOOLS
from parsers.llama.options import ToolPromptFormat
from parsers.llama.tool_prompt import system_text
from parsers.tokens.vocabulary import TokenIds, Vocabulary, token_ids

END_OF_TURN, END_OF_MESSAGE, IMAGE = "<|eot_id|>", "<|eom_id|>", "<|image|>"
BEGIN, START_HEADER, END_HEADER = "<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>"


def render(
    conversation: Conversation, vocabulary: Vocabulary, syntax: ToolPromptFormat, today: datetime.date
) -> TokenIds:
    prompt, open_turn_start = _Prompt(vocabulary), conversation.open_turn_start
    instructions = leading_instructions(conversation)
    if system := system_text(conversation, instructions, syntax, today):
        prompt.message("system", [system])
    for index, message in enumerate(conversation.messages[len(instructions) :], start=len(instructions)):
        if isinstance(message, Instruction):
            prompt.message("system", [message.text])
        elif not isinstance(message, Assistant):
            prompt.message("user" if isinstance(message, User) else "ipython", message.content)
        elif message.transcript and index >= open_turn_start:
            prompt.header("assistant")
            prompt.ids.extend(message.transcript)
        else:
            prompt.assistant(message, syntax)
    prompt.header("assistant")
    return prompt.ids


class _Prompt:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.ids = token_ids([vocabulary.control(BEGIN)])

    def header(self, role: str) -> None:
        self._control(START_HEADER)
        self._text(role)
        self._control(END_HEADER)
        self._text("\n\n")

    def message(self, role: str, content: Content) -> None:
        self.header(role)
        for part in content:
            if isinstance(part, str):
                self._text(part)
            else:
                self._control(IMAGE)
        self._control(END_OF_TURN)

    def assistant(self, message: Assistant, syntax: ToolPromptFormat) -> None:
        self.header("assistant")
        self._text(message.text)
        calls = message.calls
        built_in = _built_in(calls[0]) if len(calls) == 1 else None
        if calls and (built_in or syntax != "function_tag"):
            self._control(PYTHON_TAG)
        if calls:
            self._text(built_in or _written_calls(calls, syntax))
        self._control(END_OF_MESSAGE if built_in or (calls and syntax == "json") else END_OF_TURN)

    def _control(self, name: str) -> None:
        self.ids.append(self._vocabulary.control(name))

    def _text(self, text: str) -> None:
        self.ids += self._vocabulary.encode(text)


def _written_calls(calls: list[Call], syntax: ToolPromptFormat) -> str:
    named = [(qualify(call.namespace, call.name), arguments_text(call)) for call in calls]
    if syntax == "json":
        return "; ".join(f'{{"name": {dump(name)}, "parameters": {arguments}}}' for name, arguments in named)
    if syntax == "function_tag":
        return "\n".join(f"{FUNCTION_TAG}{name}>{arguments}{END_FUNCTION_TAG}" for name, arguments in named)
    return f"[{', '.join(f'{name}({_keywords(arguments)})' for name, arguments in named)}]"


def _built_in(call: Call) -> str | None:
    name = qualify(call.namespace, call.name)
    if name in SEARCH_TOOLS and not call.raw:
        return f"{name}.call({_keywords(arguments_text(call))})"
    if name == CODE_TOOL:
        values = list((_object(arguments_text(call)) or {}).values())
        return values[0] if len(values) == 1 and isinstance(values[0], str) else None
    return None


def _keywords(arguments: str) -> str:
    values = _object(arguments)
    if values is None or not all(map(str.isidentifier, values)):
        return f"**{arguments}"
    try:
        return ", ".join(f"{key}={dump(v) if isinstance(v, str) else repr(v)}" for key, v in values.items())
    except RecursionError:
        return f"**{arguments}"


def _object(arguments: str) -> Json | None:
    try:
        values = orjson.loads(arguments)
    except orjson.JSONDecodeError:
        return None
    return values if isinstance(values, dict) else None
