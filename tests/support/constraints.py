"""Shorthand for schemas, and the check that an output is what its request asked for."""

import json
import re

import jsonschema
import lark

from parsers.conversation import Conversation, ToolChoice
from parsers.events import Reasoning
from parsers.grammar.contents import arguments_schema

STRING = {"type": "string"}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def held_to(tool, mode):
    """The schema for the only tool of a request with this tool choice."""
    return arguments_schema(tool, Conversation([], [tool], ToolChoice(mode)))


def closed_object(required=None, **properties):
    required = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def assert_as_asked(conversation, parsed):
    choice, tools = conversation.tool_choice, {tool.qualified_name: tool for tool in conversation.callable_tools}
    assert parsed.calls or choice.mode != "required"
    assert len(parsed.calls) <= 1 or choice.parallel
    for name, arguments in parsed.calls:
        tool = tools[name]
        if tool.grammar and tool.grammar.syntax == "lark":
            assert lark.Lark(tool.grammar.definition).parse(arguments)
        elif tool.grammar:
            assert re.fullmatch(tool.grammar.definition, arguments)
        elif not tool.raw and (tool.strict or choice.mode == "required"):
            jsonschema.validate(json.loads(arguments), tool.parameters or {"type": "object"})
    if conversation.output_format and not parsed.calls:
        jsonschema.validate(json.loads(parsed.text), conversation.output_format.schema or {"type": "object"})
    if conversation.text_format and not parsed.calls:
        assert re.fullmatch(conversation.text_format.grammar.definition, parsed.text)
    if conversation.reasoning_budget is not None:
        # A token makes one event at most, and a half-written character one more.
        assert sum(isinstance(event, Reasoning) for event in parsed.events) <= conversation.reasoning_budget + 1
