"""What rendering, parsing and the grammar agree on."""

import re

from parsers.calls.json_call import CALL_KEYS
from parsers.conversation import Conversation, Tool
from parsers.format import ModelFiles
from parsers.llama.options import ToolPromptFormat

PYTHON_TAG = "<|python_tag|>"
FUNCTION_TAG, END_FUNCTION_TAG = "<function=", "</function>"
SEARCH_TOOLS = ("brave_search", "wolfram_alpha")
CODE_TOOL = "code_interpreter"

_VERSION = re.compile(r"llama[-_ ]?v?3[._p]([123])", re.IGNORECASE)
_SMALL_HIDDEN_SIZES = (2048, 3072)  # The 1B and 3B models, which only 3.2 has.


def family_prompt_format(files: ModelFiles) -> ToolPromptFormat:
    """The 70B models of 3.1 and 3.3 have the same shape, so only a name tells them apart."""
    if files.has_vision:
        return "json"
    versions = _VERSION.findall(f"{files.config.get('_name_or_path', '')} {files.name}")
    if versions:
        return "json" if versions[-1] == "1" else "python_list"
    if files.config.get("hidden_size") in _SMALL_HIDDEN_SIZES:
        return "python_list"
    return "json"


def is_search(tool: Tool) -> bool:
    return tool.qualified_name in SEARCH_TOOLS and not tool.raw


def code_parameter(tool: Tool) -> str:
    """The argument that holds the code: the only one that the caller declared or requires, or else `code`."""
    schema = tool.parameters or {}
    for names in (schema.get("properties"), schema.get("required")):
        if isinstance(names, dict | list) and len(names) == 1:
            return str(next(iter(names)))
    return "code"


def json_calls_need_tag(conversation: Conversation) -> bool:
    """Whether a JSON answer could look like a call, so that only `<|python_tag|>` can tell them apart."""
    if not conversation.output_format:
        return False
    schema = conversation.output_format.schema or {}
    properties = schema.get("properties")
    is_closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    if not is_closed or not isinstance(properties, dict):
        return True
    return any(f'"{key}"' in CALL_KEYS for key in properties)
