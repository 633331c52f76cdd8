"""The system message: built-in tools, functions and the caller's instructions."""

import datetime

from parsers.calls.functions import declaration, dump
from parsers.conversation import Conversation
from parsers.llama.conventions import CODE_TOOL, is_search
from parsers.llama.options import ToolPromptFormat, read_options
from parsers.template_options import text_option

FUNCTIONS_PLACEHOLDER = "{{ function_description }}"

_INTRODUCTION = "You can call these functions:"
_SYNTAX: dict[ToolPromptFormat, str] = {
    "json": '{"name": "function_name", "parameters": {"parameter_name": "value"}}',
    "function_tag": '<function=function_name>{"parameter_name": "value"}</function>',
    "python_list": '[function_name(parameter_name="value", other_parameter=2), other_function()]',
}
_ADVICE = "Give every required parameter, as a literal value. When no function helps, answer in your own words."


def system_text(
    conversation: Conversation, instructions: list[str], syntax: ToolPromptFormat, today: datetime.date
) -> str:
    searches = [tool.name for tool in conversation.tools if is_search(tool)]
    functions = [tool for tool in conversation.tools if not is_search(tool) and tool.qualified_name != CODE_TOOL]
    listing = "\n".join(dump({"type": "function", "function": declaration(tool)}) for tool in functions)
    has_built_in_tools = len(functions) < len(conversation.tools)
    date = text_option(conversation, "date_string")
    sections = []
    if has_built_in_tools or (functions and syntax == "json"):
        sections.append(_environment(searches, date or f"{today.day} {today:%B %Y}"))
    elif date:
        sections.append(_dates(date))
    if instructions and read_options(conversation).system_message_behavior == "replace":
        instructions = [text.replace(FUNCTIONS_PLACEHOLDER, listing) for text in instructions]
    elif functions:
        sections.append(f"{_INTRODUCTION}\n{listing}")
        sections.append(f"To call, reply with only this:\n{_SYNTAX[syntax]}\n{_ADVICE}")
    sections += instructions
    return "\n\n".join(filter(None, sections))


def _environment(searches: list[str], date: str) -> str:
    """It switches the code interpreter on, and makes the model put `<|python_tag|>` before JSON calls."""
    lines = ["Environment: ipython"]
    if searches:
        lines.append(f"Tools: {', '.join(searches)}")
    lines.append(_dates(date))
    return "\n".join(lines)


def _dates(date: str) -> str:
    return f"Cutting Knowledge Date: December 2023\nToday Date: {date}"
