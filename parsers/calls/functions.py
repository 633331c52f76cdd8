"""Tools and calls as JSON functions, in prompts and grammars. A custom tool is a function of one string, `input`."""

import itertools
import json
from dataclasses import dataclass

from parsers.calls.json_call import RAW_CLOSING, RAW_OPENING
from parsers.conversation import Call, Conversation, Instruction, Json, Tool
from parsers.grammar.blocks import Block, sequence
from parsers.grammar.contents import ANY_OBJECT, arguments_schema, raw_input
from parsers.grammar.json_value import Schema

RAW_PARAMETERS: Json = {
    "type": "object",
    "properties": {"input": {"type": "string"}},
    "required": ["input"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class ShownCall:
    """A past call, as a prompt shows it."""

    name: str
    id: str
    arguments: Json
    arguments_text: str
    """The same as JSON, spelled as the model or the client spelled it."""


def dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def declaration(tool: Tool) -> Json:
    notes = [tool.namespace_description, tool.description]
    if tool.grammar:
        notes.append(f"The input must match this {tool.grammar.syntax} grammar:\n{tool.grammar.definition}")
    parameters = tool.parameters or {"type": "object", "properties": {}}
    if tool.raw:
        parameters = RAW_PARAMETERS
    return {"name": tool.qualified_name, "description": "\n".join(filter(None, notes)), "parameters": parameters}


def arguments_text(call: Call) -> str:
    if call.raw:
        return dump({"input": call.arguments})
    return call.arguments or "{}"


def leading_instructions(conversation: Conversation) -> list[str]:
    leading = itertools.takewhile(lambda message: isinstance(message, Instruction), conversation.messages)
    return [message.text for message in leading if isinstance(message, Instruction)]


def enforced_schema(tool: Tool, conversation: Conversation) -> Schema:
    if tool.raw:
        return Schema(RAW_PARAMETERS, {})
    return arguments_schema(tool, conversation) or ANY_OBJECT


def arguments_grammar(tool: Tool, conversation: Conversation) -> Block:
    if not tool.raw:
        return enforced_schema(tool, conversation).block()
    if text := raw_input(tool):
        return sequence(RAW_OPENING, text, RAW_CLOSING)
    return sequence(RAW_OPENING[:-1], Schema({"type": "string"}, {}).block(), "}")
