"""The words and messages of the small conversations with which a template is tried out."""

from dataclasses import dataclass

from parsers.calls.functions import ShownCall, dump
from parsers.calls.syntax import CallSyntax
from parsers.conversation import Json, Tool
from parsers.template.jinja import JsonText
from parsers.template.prompter import Prompter, attempt

RULE = "probe-rule"
QUESTION = "probe-question"
THOUGHT = "probe-thought"
ANSWER = "probe-answer"
RESULT = "probe-result"
DESCRIPTION = "probe-description"

_PROPERTIES = {
    "count": {"type": "integer", "description": "A number."},
    "text": {"type": "string", "description": "Words."},
}
_PARAMETERS = {"type": "object", "properties": _PROPERTIES, "required": ["count", "text"]}
TOOLS = [Tool(name, DESCRIPTION, _PARAMETERS) for name in ("probe_one", "probe_two")]
DECLARATIONS = [
    {"type": "function", "function": {"name": tool.name, "description": DESCRIPTION, "parameters": _PARAMETERS}}
    for tool in TOOLS
]
STRING = "1.10"
ARGUMENTS = {"count": 2, "text": STRING}


def shown_calls(syntax: CallSyntax) -> list[ShownCall]:
    calls = []
    for count, tool in enumerate(TOOLS):
        call_id = syntax.call_id(tool.name, count) or f"probe000{count}"
        calls.append(ShownCall(tool.name, call_id, ARGUMENTS, dump(ARGUMENTS)))
    return calls


@dataclass(frozen=True)
class MessageShape:
    """How a template wants its messages."""

    content_as_parts: bool = False
    """Content has to be a list of parts even when it is all text."""
    arguments_as_text: bool = False
    """It takes a call's arguments as JSON text, which keeps their spelling. Most want a mapping."""

    def content(self, text: str) -> str | list[Json]:
        return [{"type": "text", "text": text}] if self.content_as_parts else text

    def message(self, role: str, text: str) -> Json:
        return {"role": role, "content": self.content(text)}

    def call(self, call: ShownCall) -> Json:
        arguments = JsonText(call.arguments_text) if self.arguments_as_text else call.arguments
        return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}

    def tool_loop(self, calls: list[ShownCall], **reply_fields: object) -> list[Json]:
        reply = self.message("assistant", "") | {"tool_calls": [self.call(call) for call in calls]} | reply_fields
        results = [self.message("tool", RESULT) | {"tool_call_id": call.id, "name": call.name} for call in calls]
        return [self.message("user", QUESTION), reply, *results]


def wants_content_as_parts(prompter: Prompter) -> bool:
    def shows_question(shape: MessageShape) -> bool:
        return QUESTION in attempt(prompter, [shape.message("user", QUESTION)])

    return not shows_question(MessageShape()) and shows_question(MessageShape(content_as_parts=True))


def between(text: str, before: str, after: str) -> str:
    return text.partition(before)[2].partition(after)[0]
