"""Tool prompts for templates that don't list tools. Each has two parts: the listing, and how to call."""

from parsers.calls.functions import ShownCall, dump
from parsers.calls.syntax import CallSyntax
from parsers.conversation import Json


def plain_tool_prompt(declarations: list[Json], syntax: CallSyntax) -> tuple[str, str]:
    listing = "\n".join(["You can call these functions:", *map(dump, declarations)])
    name, arguments = "the function's name", {"a parameter": "its value"}
    example = syntax.write([ShownCall(name, syntax.call_id(name, 0), arguments, dump(arguments))])
    return listing, f"The result of a call comes back in the next message. To call a function, write:\n{example}"


def deepseek_tool_prompt(declarations: list[Json], syntax: CallSyntax) -> tuple[str, str]:
    """The words are those that DeepSeek V3.1 was trained on, so they are part of its format."""
    entries = [
        f"### {tool['name']}\nDescription: {tool['description']}\n\nParameters: {dump(tool['parameters'])}"
        for tool in declarations
    ]
    listing = "\n\n".join(["## Tools\nYou have access to the following tools:", *entries])
    call = syntax.write([ShownCall("tool_call_name", "", {}, "tool_call_arguments")])
    example = call.removesuffix(syntax.section_closing) + "{additional_tool_calls}" + syntax.section_closing
    rules = [
        f"IMPORTANT: ALWAYS adhere to this exact format for tool use:\n{example}\n\nWhere:",
        "- `tool_call_name` must be an exact match to one of the available tools",
        "- `tool_call_arguments` must be valid JSON that strictly follows the tool's Parameters Schema",
    ]
    if not syntax.separator:
        rules.append("- For multiple tool calls, chain them directly without separators or spaces")
    return listing, "\n".join(rules)
