"""Reads a template's input, for the prompters that stand in for one."""

from collections.abc import Mapping
from typing import Any

from parsers.calls.functions import ShownCall, dump
from parsers.conversation import Json
from parsers.errors import InvalidRequestError


def is_thinking(variables: Mapping[str, Any], by_default: bool) -> bool:
    if "thinking_mode" in variables:
        return bool(variables["thinking_mode"] == "thinking")
    return bool(variables.get("thinking", by_default))


def text_in(message: Json) -> str:
    content = message["content"] or ""
    if not isinstance(content, str):
        raise InvalidRequestError("This model's prompt has room for text only.", "messages")
    return content


def calls_in(message: Json) -> list[ShownCall]:
    calls = []
    for call in message.get("tool_calls", ()):
        arguments = call["function"]["arguments"]
        if not isinstance(arguments, dict):
            raise InvalidRequestError("A call's arguments must be an object.", "messages")
        calls.append(ShownCall(call["function"]["name"], call["id"], arguments, dump(arguments)))
    return calls


def effort_word(variables: Mapping[str, Any], name: str, words: tuple[str, ...]) -> Any:
    """None if the variable is not set."""
    word = variables.get(name)
    if word is not None and word not in words:
        param = f"chat_template_kwargs.{name}"
        raise InvalidRequestError(f"{param}: it must be one of {', '.join(words)}", param)
    return word
