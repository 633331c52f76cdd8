"""The system message: built-in tools, functions, the caller's instructions, and what the request requires."""

import datetime

from parsers.conversation import Conversation
from parsers.llama.conventions import CODE_TOOL, is_search
from parsers.llama.options import ToolPromptFormat, read_options
from parsers.reading.functions import declaration, dump, requirements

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
    sections = []
    # This environment switches the code interpreter on, and makes the model put <|python_tag|> before JSON calls.
    if len(functions) < len(conversation.tools) or (functions and syntax == "json"):
        tools = f"\nTools: {', '.join(searches)}" if searches else ""
        dates = f"Cutting Knowledge Date: December 2023\nToday Date: {today.day} {today:%B %Y}"
        sections.append(f"Environment: ipython{tools}\n{dates}")
    if instructions and read_options(conversation).system_message_behavior == "replace":
        instructions = [text.replace(FUNCTIONS_PLACEHOLDER, listing) for text in instructions]
    elif functions:
        sections += [f"{_INTRODUCTION}\n{listing}", f"To call, reply with only this:\n{_SYNTAX[syntax]}\n{_ADVICE}"]
    return "\n\n".join(filter(None, [*sections, *instructions, "\n".join(requirements(conversation))]))
