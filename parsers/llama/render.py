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
    ToolResult,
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
    prompt = _Prompt(vocabulary)
    open_turn_start = conversation.open_turn_start
    instructions = leading_instructions(conversation)
    if system := system_text(conversation, instructions, syntax, today):
        prompt.message("system", [system])
    for index, message in enumerate(conversation.messages[len(instructions) :], start=len(instructions)):
        if isinstance(message, Instruction):
            prompt.message("system", [message.text])
        elif isinstance(message, User):
            prompt.message("user", message.content)
        elif isinstance(message, ToolResult):
            prompt.message("ipython", message.content)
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
        if not calls:
            self._control(END_OF_TURN)
        elif built_in:
            self._tagged(built_in, END_OF_MESSAGE)
        elif syntax == "json":
            self._tagged("; ".join(map(_as_json, calls)), END_OF_MESSAGE)
        elif syntax == "python_list":
            self._tagged(f"[{', '.join(map(_as_python, calls))}]", END_OF_TURN)
        else:
            self._text("\n".join(map(_as_function_tag, calls)))
            self._control(END_OF_TURN)

    def _tagged(self, text: str, terminator: str) -> None:
        self._control(PYTHON_TAG)
        self._text(text)
        self._control(terminator)

    def _control(self, name: str) -> None:
        self.ids.append(self._vocabulary.control(name))

    def _text(self, text: str) -> None:
        self.ids += self._vocabulary.encode(text)


def _as_json(call: Call) -> str:
    return f'{{"name": {dump(qualify(call.namespace, call.name))}, "parameters": {arguments_text(call)}}}'


def _as_function_tag(call: Call) -> str:
    return f"{FUNCTION_TAG}{qualify(call.namespace, call.name)}>{arguments_text(call)}{END_FUNCTION_TAG}"


def _as_python(call: Call) -> str:
    return f"{qualify(call.namespace, call.name)}({_keywords(arguments_text(call))})"


def _built_in(call: Call) -> str | None:
    """The call in a built-in tool's own syntax, if it has one."""
    name = qualify(call.namespace, call.name)
    if name in SEARCH_TOOLS and not call.raw:
        return f"{name}.call({_keywords(arguments_text(call))})"
    if name == CODE_TOOL:
        values = list((_object(arguments_text(call)) or {}).values())
        if len(values) == 1 and isinstance(values[0], str):
            return values[0]
    return None


def _keywords(arguments: str) -> str:
    """`a=1, b="x"`, or `**{...}` for arguments that can't be written so."""
    values = _object(arguments)
    if values is None or not all(map(str.isidentifier, values)):
        return f"**{arguments}"
    try:
        return ", ".join(f"{key}={_python_literal(value)}" for key, value in values.items())
    except RecursionError:
        return f"**{arguments}"


def _python_literal(value: object) -> str:
    """Llama writes a string in double quotes."""
    return dump(value) if isinstance(value, str) else repr(value)


def _object(arguments: str) -> Json | None:
    try:
        values = orjson.loads(arguments)
    except orjson.JSONDecodeError:
        return None
    return values if isinstance(values, dict) else None
