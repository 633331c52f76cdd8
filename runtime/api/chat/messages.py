"""The `messages` of a Chat request, in the spellings that clients use."""

from collections.abc import Sequence
from typing import Annotated, Literal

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
)
from parsers.errors import InvalidRequestError
from runtime.api.body import Shape
from runtime.api.fields import IN_ANY_CASE, ImageUrl, Refused, left_out_note, text_only
from runtime.api.unsupported import unsupported
from runtime.prompting.pairing import pair_results, unpaired_result

_TEXT_TYPES = ("text", "input_text", "output_text")
_REASONING_TYPES = ("thinking", "reasoning", "redacted_thinking")
_RESULT_ROLES = ("tool", "function")


class TextChunk(Shape):
    text: str


class ChatPart(Shape):
    type: str
    """`text`, `image_url`, and for the assistant `refusal` and `thinking`. In a tool's result, any other is noted."""
    text: str | None = None
    refusal: str | None = None
    image_url: ImageUrl | str | None = None
    thinking: str | list[TextChunk] | None = None

    @property
    def reasoning(self) -> str:
        if isinstance(self.thinking, list):
            return "".join(chunk.text for chunk in self.thinking)
        return self.thinking or self.text or ""

    def to_part(self, role: str, param: str, index: int) -> str | Image:
        if self.type in _TEXT_TYPES:
            return self._required(self.text, "text", param)
        if self.type == "refusal":
            return self._required(self.refusal, "refusal", param)
        if self.type == "image_url":
            url = self.image_url.url if isinstance(self.image_url, ImageUrl) else self.image_url
            return Image(self._required(url, "image_url", param))
        if role in _RESULT_ROLES:
            return left_out_note(self.type[:64])
        raise unsupported(f"{param}[{index}].type", f"a part of type {self.type[:64]!r} in a {role} message")

    def _required(self, value: str | None, field: str, param: str) -> str:
        if value is None:
            raise InvalidRequestError(f"{param}: a part of type {self.type} needs a {field} field", param)
        return value


class CalledTool(Shape):
    name: str
    arguments: str | Json | None = None
    input: str | None = None

    def to_function_call(self, call_id: str) -> Call:
        arguments = self.arguments or "{}"
        if not isinstance(arguments, str):
            arguments = orjson.dumps(arguments).decode()
        return Call(call_id, self.name, arguments)


class ChatCall(Shape):
    id: str | None = None
    function: CalledTool | None = None
    custom: CalledTool | None = None

    def to_call(self, param: str) -> Call:
        if self.custom:
            return Call(self.id or "", self.custom.name, self.custom.input or "", raw=True)
        if not self.function:
            raise InvalidRequestError(f"{param}: a tool call needs a function", param)
        return self.function.to_function_call(self.id or "")


class ChatMessage(Shape):
    role: Annotated[Literal["system", "developer", "user", "assistant", "tool", "function"], IN_ANY_CASE]
    content: str | list[ChatPart] | None = None
    name: str | None = None
    reasoning: str | None = None
    """Without it, the server restores the reasoning of a recent tool loop by the call's id."""
    reasoning_content: str | None = None
    """The same as `reasoning`."""
    refusal: str | None = None
    tool_calls: list[ChatCall] | None = None
    function_call: CalledTool | None = None
    """The older spelling of one call, which a `function` message answers."""
    tool_call_id: str | None = None
    """Without it, the result answers the first call that has none yet."""
    prefix: bool | None = None
    """On a last assistant message, the same as `continue_final_message`."""
    tools: Refused = None
    audio: Refused = None

    def to_message(self, param: str) -> Message:
        for name in "tools", "audio":
            if getattr(self, name):
                raise unsupported(f"{param}.{name}")
        if self.role == "assistant":
            return self._reply(param)
        content = self._content(param)
        if self.role == "user":
            if self.content is None:
                raise InvalidRequestError(f"{param}: a user message needs content", f"{param}.content")
            return User(content, self.name)
        if self.role == "system" or self.role == "developer":
            return Instruction(self.role, text_only(content, param))
        return unpaired_result(self.tool_call_id, content, self.name)

    def _content(self, param: str) -> Content:
        """Less the assistant's reasoning."""
        if not isinstance(self.content, list):
            return [self.content or ""]
        is_reply = self.role == "assistant"
        parts = [
            part.to_part(self.role, f"{param}.content", index)
            for index, part in enumerate(self.content)
            if not (is_reply and part.type in _REASONING_TYPES)
        ]
        return joined(parts, "" if is_reply else "\n")

    def _reply(self, param: str) -> Assistant:
        calls = [call.to_call(f"{param}.tool_calls") for call in self.tool_calls or ()]
        if self.function_call and not calls:  # Some clients repeat the first of `tool_calls` there.
            calls = [self.function_call.to_function_call("")]
        reasoning = self.reasoning or self.reasoning_content or self._reasoning_in_parts()
        text = text_only(self._content(param), param) or self.refusal or ""
        parts: list[Part] = []
        if reasoning:
            parts.append(Thought(reasoning))
        if text or not (reasoning or calls):
            parts.append(Speech(text))
        return Assistant([*parts, *calls])

    def _reasoning_in_parts(self) -> str:
        parts = self.content if isinstance(self.content, list) else []
        return "".join(part.reasoning for part in parts if part.type in _REASONING_TYPES)


def to_messages(sent: Sequence[ChatMessage]) -> list[Message]:
    messages = [message.to_message(f"messages[{index}]") for index, message in enumerate(sent)]
    return pair_results(messages, lambda index: f"messages[{index}].tool_call_id")
