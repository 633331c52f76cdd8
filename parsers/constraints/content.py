"""The grammar of a call's arguments and of an answer, whatever format frames them."""

from parsers.conversation import Conversation, Json, OutputFormat, Tool

MAX_WHITESPACE = 16
ANY_OBJECT: Json = {"type": "object", "additionalProperties": True}


def is_constrained(conversation: Conversation) -> bool:
    """Whether the request asks for anything that takes a grammar."""
    choice = conversation.tool_choice
    if conversation.output_format or conversation.reasoning_budget is not None:
        return True
    if conversation.tools and (choice.mode != "auto" or choice.allowed is not None or not choice.parallel):
        return True
    return any(tool.strict or tool.grammar for tool in conversation.tools)


def json_value(schema: Json) -> Json:
    return {"type": "json_schema", "json_schema": schema, "max_whitespace_cnt": MAX_WHITESPACE}


def arguments_schema(tool: Tool, forced: bool) -> Json | None:
    """The schema to hold a function's arguments to, or None when they are free.

    A strict tool's schema is enforced or refused. Under `forced`, any other tool's schema is enforced where that
    can be done, and its arguments are at least a JSON object.
    """
    return tool.parameters or ANY_OBJECT if tool.strict or forced else None


def raw_input(tool: Tool) -> Json | None:
    """The grammar of a custom tool's text, or None when it has none that can be enforced."""
    if tool.grammar and tool.grammar.syntax == "regex":
        return {"type": "regex", "pattern": tool.grammar.definition}
    return None


def answer_schema(output_format: OutputFormat) -> Json:
    """The schema to hold the answer to. One that can't be enforced is refused."""
    return ANY_OBJECT if output_format.schema is None else output_format.schema
