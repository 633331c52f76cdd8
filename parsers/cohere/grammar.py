"""The structural tag for a Command request: free reasoning, then an answer or an action in the trained layout."""

from parsers.cohere.action import LIST_END
from parsers.cohere.dialect import Tokens
from parsers.cohere.numbering import Numbering
from parsers.constraints.blocks import either, free_text, literal, optional, repeated, sequence, some_text, token
from parsers.constraints.content import answer_schema, is_constrained, json_value
from parsers.conversation import Conversation, Json, Tool
from parsers.reading.functions import arguments_grammar, dump
from parsers.reading.json_call import is_verbatim

_BEFORE_NUMBER = '\n    {"tool_call_id": "'
_LATER_NUMBER = {"type": "regex", "pattern": "[1-9][0-9]{0,4}"}


def build_grammar(conversation: Conversation, tokens: Tokens) -> Json | None:
    if not is_constrained(conversation):
        return None
    return sequence(*_reasoning(conversation, tokens), _reply(conversation, tokens))


def _reasoning(conversation: Conversation, tokens: Tokens) -> list[Json]:
    if conversation.effort == "none":
        return []
    rest = [free_text(tokens.vocabulary, conversation.reasoning_budget), token(tokens.end_thinking)]
    return rest if tokens.dialect.always_thinks else [optional(sequence(token(tokens.start_thinking), *rest))]


def _reply(conversation: Conversation, tokens: Tokens) -> Json:
    if not conversation.callable_tools:
        return _answer(conversation, tokens)
    action = _action(conversation, tokens)
    if conversation.tool_choice.mode == "required":
        return action
    answer = _answer(conversation, tokens)
    # Free text may announce a call.
    return either(action, answer if conversation.output_format else sequence(answer, optional(action)))


def _answer(conversation: Conversation, tokens: Tokens) -> Json:
    output = conversation.output_format
    content = json_value(answer_schema(output)) if output else some_text(tokens.vocabulary)
    return sequence(token(tokens.start_text), content, token(tokens.end_text))


def _action(conversation: Conversation, tokens: Tokens) -> Json:
    tools = conversation.callable_tools
    calls = [_call(tool, conversation) for tool in tools]
    elements = [literal(f"[{_BEFORE_NUMBER}{Numbering(conversation, tokens).next_call}")]
    # Text under a custom tool's grammar is not escaped, so only the end of the output tells where it stops.
    followable = [call for tool, call in zip(tools, calls, strict=True) if not is_verbatim(tool)]
    if conversation.tool_choice.parallel and followable:
        elements.append(repeated(sequence(either(*followable), literal(f",{_BEFORE_NUMBER}"), _LATER_NUMBER)))
    return sequence(token(tokens.start_action), *elements, either(*calls), literal(LIST_END), token(tokens.end_action))


def _call(tool: Tool, conversation: Conversation) -> Json:
    """From the quote that closes the call's number."""
    header = literal(f'", "tool_name": {dump(tool.qualified_name)}, "parameters": ')
    return sequence(header, arguments_grammar(tool, conversation), literal("}"))
