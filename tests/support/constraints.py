"""Shorthand for schemas, and for what a tool's arguments are held to."""

from parsers.constraints.content import arguments_schema
from parsers.conversation import Conversation, ToolChoice

STRING = {"type": "string"}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def held_to(tool, mode):
    """The schema for the only tool of a request with this tool choice."""
    return arguments_schema(tool, Conversation([], [tool], ToolChoice(mode)))
