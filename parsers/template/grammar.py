"""Free reasoning, then the calls or the answer that the request allows."""

from parsers.constraints.blocks import ebnf, either, free_text, literal, optional, repeated, sequence, token
from parsers.constraints.content import answer_schema, json_value
from parsers.conversation import Conversation, Json
from parsers.reading.functions import arguments_grammar, text_without
from parsers.template.dialect import CALL, END_CALL, END_THINK, THINK, Opening
from parsers.vocabulary import Vocabulary

_VISIBLE_CHARACTER = ebnf(r"root ::= [^ \t\r\n<]")  # As a `regex`, it would take bytes that start no character.


def build_grammar(conversation: Conversation, vocabulary: Vocabulary, opening: Opening, can_think: bool) -> Json:
    may_think = opening.is_thinking or (can_think and not opening.has_thought)
    reply = _reply(conversation, vocabulary, may_be_cut=may_think and conversation.reasoning_budget is not None)
    if not may_think:
        return reply
    thought = sequence(
        _text_before(END_THINK, vocabulary, conversation.reasoning_budget),
        _tag(END_THINK, vocabulary),
        optional(either(literal("\n"), literal("\n\n"))),
    )
    return sequence(thought if opening.is_thinking else optional(sequence(_tag(THINK, vocabulary), thought)), reply)


def _reply(conversation: Conversation, vocabulary: Vocabulary, may_be_cut: bool) -> Json:
    calls = _calls(conversation, vocabulary) if conversation.callable_tools else None
    if calls and conversation.tool_choice.mode == "required":
        return calls
    if conversation.output_format:
        answer = json_value(answer_schema(conversation.output_format))
        return either(calls, answer) if calls else answer
    if may_be_cut:
        # A model whose thought was cut short is apt to stop there, so it has to say something.
        text = sequence(_VISIBLE_CHARACTER, text_without(THINK, CALL))
        return either(calls, sequence(text, optional(calls))) if calls else text
    # Text that is matched by its spelling takes control tokens too, so both tags are named if either is text.
    tags_are_tokens = THINK in vocabulary.controls and CALL in vocabulary.controls
    text = free_text(vocabulary) if tags_are_tokens else text_without(THINK, CALL)
    return sequence(text, optional(calls)) if calls else text


def _calls(conversation: Conversation, vocabulary: Vocabulary) -> Json:
    bodies = (
        sequence(literal(f'{tool.qualified_name}", "arguments": '), arguments_grammar(tool, conversation))
        for tool in conversation.callable_tools
    )
    call = sequence(
        _tag(CALL, vocabulary), literal('\n{"name": "'), either(*bodies), literal("}\n"), _tag(END_CALL, vocabulary)
    )
    return sequence(call, repeated(sequence(literal("\n"), call))) if conversation.tool_choice.parallel else call


def _tag(tag: str, vocabulary: Vocabulary) -> Json:
    return token(vocabulary.controls[tag]) if tag in vocabulary.controls else literal(tag)


def _text_before(tag: str, vocabulary: Vocabulary, max_tokens: int | None) -> Json:
    if tag in vocabulary.controls:
        return free_text(vocabulary, max_tokens)
    return text_without(tag, CALL, max_tokens=max_tokens)
