"""The calls or the answer that the request allows. Calls are in the prompt's syntax, or a built-in tool's own."""

from parsers.constraints.blocks import either, free_text, literal, optional, repeated, sequence, token
from parsers.constraints.content import ANY_OBJECT, answer_schema, json_value, raw_input
from parsers.conversation import Conversation, Json, Tool, ToolPromptFormat
from parsers.llama.conventions import (
    CODE_TOOL,
    END_FUNCTION_TAG,
    FUNCTION_TAG,
    PYTHON_TAG,
    SEARCH_TOOLS,
    code_parameter,
    is_search,
    json_calls_need_tag,
)
from parsers.llama.python_call import RAW_KEYWORD
from parsers.llama.python_grammar import keywords_grammar
from parsers.reading.functions import arguments_grammar, enforced_schema, text_without
from parsers.reading.json_call import is_verbatim
from parsers.vocabulary import Vocabulary

_SEPARATORS: dict[ToolPromptFormat, tuple[str, ...]] = {
    "json": ("; ", ";", "\n"),
    "function_tag": ("\n", ""),
    "python_list": (", ",),
}
_SPACE: Json = {"type": "regex", "pattern": r"[ \n]{0,8}"}
_NO_CALL_STARTS_SO: Json = {"type": "regex", "pattern": r"[A-Za-z0-9#*`]"}


def build_grammar(conversation: Conversation, vocabulary: Vocabulary, syntax: ToolPromptFormat) -> Json:
    output = conversation.output_format
    answer = json_value(answer_schema(output)) if output else None
    if not conversation.callable_tools:
        return answer or free_text(vocabulary)
    tag, calls = token(vocabulary.control(PYTHON_TAG)), _calls(conversation, syntax)
    tagged = sequence(tag, either(calls, *_built_in_calls(conversation)))
    forms = [tagged] if syntax == "json" and json_calls_need_tag(conversation) else [tagged, calls]
    if conversation.tool_choice.mode == "required":
        return either(*forms)
    if answer:
        return either(*forms, answer)
    after_text = either(*forms) if syntax == "function_tag" else tagged
    return either(*forms, sequence(_text(conversation), optional(after_text)))


def _text(conversation: Conversation) -> Json:
    """Text that the parser won't take for a call. Only at its start could a JSON or Python call be."""
    tags = (FUNCTION_TAG, PYTHON_TAG)
    prose = sequence(_NO_CALL_STARTS_SO, text_without(*tags))
    return either(prose, text_without(*tags, *_call_signs(conversation)))


def _call_signs(conversation: Conversation) -> list[str]:
    """Every JSON or Python call without a tag holds one of these."""
    return ['"parameters"', '"arguments"', *(f"[{tool.qualified_name}(" for tool in conversation.callable_tools)]


def _calls(conversation: Conversation, syntax: ToolPromptFormat) -> Json:
    tools = conversation.callable_tools
    # Text that is held to a custom tool's grammar runs to the end of the output, so such a call stands alone.
    options = [_call([tool], conversation, syntax) for tool in tools if is_verbatim(tool)]
    if ordinary := [tool for tool in tools if not is_verbatim(tool)]:
        call = _call(ordinary, conversation, syntax)
        more = repeated(sequence(either(*map(literal, _SEPARATORS[syntax])), call))
        options.append(sequence(call, more) if conversation.tool_choice.parallel else call)
    return sequence(literal("["), either(*options), literal("]")) if syntax == "python_list" else either(*options)


def _call(tools: list[Tool], conversation: Conversation, syntax: ToolPromptFormat) -> Json:
    if syntax == "python_list":
        return either(*(_python_call(f"{tool.qualified_name}(", tool, conversation) for tool in tools))
    if syntax == "function_tag":
        bodies = (sequence(literal(f"{t.qualified_name}>"), arguments_grammar(t, conversation)) for t in tools)
        return sequence(literal(FUNCTION_TAG), either(*bodies), literal(END_FUNCTION_TAG))
    # The models write JSON calls on one line or indented, with or without the type.
    kind = optional(sequence(literal('"type": "function",'), _SPACE))
    bodies = (_json_body(tool, conversation) for tool in tools)
    return sequence(literal("{"), _SPACE, kind, literal('"name": "'), either(*bodies), literal("}"))


def _json_body(tool: Tool, conversation: Conversation) -> Json:
    parts = [literal(f'{tool.qualified_name}",'), _SPACE, literal('"parameters": ')]
    parts.append(arguments_grammar(tool, conversation))
    return sequence(*parts) if is_verbatim(tool) else sequence(*parts, _SPACE)


def _python_call(opening: str, tool: Tool, conversation: Conversation) -> Json:
    if tool.raw and (text := raw_input(tool)):
        return sequence(literal(opening + RAW_KEYWORD), text, literal('")'))
    keywords = keywords_grammar(enforced_schema(tool, conversation), len(conversation.callable_tools))
    return sequence(literal(opening), keywords, literal(")"))


def _built_in_calls(conversation: Conversation) -> list[Json]:
    calls = []
    for tool in conversation.callable_tools:
        if is_search(tool):
            calls.append(_python_call(f"{tool.name}.call(", tool, conversation))
        elif tool.qualified_name == CODE_TOOL and _takes_any_code(tool, conversation):
            # Code starts like no other call. The searches' names lack their first letter, which is matched apart.
            searches = (f"{name[1:]}.call(" for name in SEARCH_TOOLS)
            calls.append(sequence(_NO_CALL_STARTS_SO, text_without(*searches)))
    return calls


def _takes_any_code(tool: Tool, conversation: Conversation) -> bool:
    """Whether bare code always makes valid arguments. If not, the tool is called like any function."""
    schema = enforced_schema(tool, conversation)
    if tool.raw or schema == ANY_OBJECT:
        return not is_verbatim(tool)
    name = code_parameter(tool)
    code = schema.get("properties", {}).get(name)
    is_any_string = isinstance(code, dict) and code.keys() <= {"type", "description", "title"}
    return is_any_string and code.get("type") == "string" and set(schema.get("required", ())) <= {name}
