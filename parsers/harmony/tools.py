"""The developer message's list of tools, by namespace."""

from collections.abc import Sequence

from parsers.conversation import Tool
from parsers.harmony.syntax import FUNCTIONS
from parsers.harmony.typescript import TypeWriter, comment


def describe_tools(tools: Sequence[Tool]) -> str:
    namespaces: dict[str, list[Tool]] = {}
    for tool in tools:
        namespaces.setdefault(tool.namespace or FUNCTIONS, []).append(tool)
    writer = TypeWriter()
    return "\n\n".join(_namespace(name, namespaces[name], writer) for name in sorted(namespaces))


def _namespace(name: str, tools: list[Tool], writer: TypeWriter) -> str:
    declarations = "".join(f"{comment(tool.description)}{_declaration(tool, writer)}\n\n" for tool in tools)
    description = comment(tools[0].namespace_description)
    return f"## {name}\n\n{description}namespace {name} {{\n\n{declarations}}} // namespace {name}"


def _declaration(tool: Tool, writer: TypeWriter) -> str:
    if tool.raw:
        usage = "Send the input as raw text, not as JSON and not in quotes."
        if tool.grammar:
            usage += f" It must match this {tool.grammar.syntax} grammar:\n{tool.grammar.definition}"
        return f"{comment(usage)}type {tool.name} = (_: string) => any;"
    parameter = "" if tool.parameters is None else f"_: {writer.write(tool.parameters, tool.place)}"
    return f"type {tool.name} = ({parameter}) => any;"
