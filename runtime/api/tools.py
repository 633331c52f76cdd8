"""Tools and the choice among them, as the APIs declare them."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints

from parsers.conversation import Json, Tool, ToolChoice, ToolGrammar, qualify
from parsers.errors import InvalidRequestError
from runtime.api.body import Shape
from runtime.limits import MAX_NAME_LENGTH, MAX_TOOLS

# Wider than OpenAI's rule, for the dotted names of MCP tools. A name has to fit in a header and in a Python call.
ToolName = Annotated[str, StringConstraints(pattern=r"^[\w.:/-]+$", max_length=MAX_NAME_LENGTH)]
ChoiceMode = Literal["auto", "none", "required"]
STRING = {"type": "string"}
INTEGER = {"type": "integer"}


def closed_object(required: Json, **optional: Json) -> Json:
    """A schema with just these properties, for a tool that a request names only by its type."""
    properties = required | optional
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def _needs_direct_calls(callers: list[str] | None) -> list[str] | None:
    if callers and "direct" not in callers:
        raise ValueError("only the model can call a tool here, and not a program, so it has to have 'direct'")
    return callers


AllowedCallers = Annotated[
    list[str] | None,
    AfterValidator(_needs_direct_calls),
    Field(exclude=True, description="Refused unless it has `direct`."),
]


class FunctionFields(Shape):
    name: ToolName
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None
    """Holds the arguments to the schema with a grammar."""

    def to_tool(self, place: str) -> Tool:
        return Tool(self.name, self.description or "", self.parameters, bool(self.strict), place=f"{place}.parameters")


class GrammarFields(Shape):
    syntax: Literal["regex", "lark"] | None = None
    definition: str | None = None


class InputFormat(GrammarFields):
    """Responses has the grammar's fields here; Chat has them under `grammar`."""

    type: Literal["text", "grammar"]
    grammar: GrammarFields | None = None


class CustomFields(Shape):
    name: ToolName
    description: str | None = None
    format: InputFormat | None = None

    def to_tool(self, place: str) -> Tool:
        tool = Tool(self.name, self.description or "", raw=True, place=f"{place}.format")
        if self.format and self.format.type == "grammar":
            grammar = self.format.grammar or self.format
            if not (grammar.syntax and grammar.definition):
                raise InvalidRequestError(f"{tool.place}: a grammar needs its syntax and definition", tool.place)
            tool.grammar = ToolGrammar(grammar.syntax, grammar.definition)
        return tool


def check_tools(tools: Sequence[Tool]) -> None:
    if len(tools) > MAX_TOOLS:
        raise InvalidRequestError(f"a request may have at most {MAX_TOOLS} tools", "tools")
    seen: set[str] = set()
    for tool in tools:
        if tool.qualified_name in seen:
            raise InvalidRequestError(f"tools: {tool.qualified_name!r} is declared twice", "tools")
        seen.add(tool.qualified_name)


def choose(
    tools: Sequence[Tool], mode: ChoiceMode, names: Sequence[tuple[str | None, str]] | None = None
) -> ToolChoice:
    """`names` are the allowed tools' namespaces and names."""
    choice = ToolChoice(mode)
    if names is not None:
        chosen = {tool.qualified_name: tool for tool in (_find(tools, *name) for name in names)}
        choice.allowed = list(chosen.values())
    allowed = tools if choice.allowed is None else choice.allowed
    if mode == "required" and not allowed:
        raise InvalidRequestError("tool_choice requires a call, but there is no tool to call", "tool_choice")
    return choice


def force(tools: Sequence[Tool], names: Sequence[tuple[str | None, str]]) -> ToolChoice:
    """A named tool is called exactly once, as at OpenAI."""
    return dataclasses.replace(choose(tools, "required", names), parallel=False)


def _find(tools: Sequence[Tool], namespace: str | None, name: str) -> Tool:
    wanted = qualify(namespace, name)
    found = [tool for tool in tools if tool.qualified_name == wanted]
    if not found:  # The namespace may be left out.
        found = [tool for tool in tools if tool.name == wanted]
    if len(found) != 1:
        problem = "is in several namespaces" if found else "is not among the request's tools"
        raise InvalidRequestError(f"tool_choice: {wanted[:200]!r} {problem}", "tool_choice")
    return found[0]
