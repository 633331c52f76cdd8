"""A conversation as a Command prompt, laid out by melody in one pass.

Melody would parse past arguments and dump them again, refuse those that aren't JSON, and drop the text beside a call.
So it gets a random word, the *slot*, for each call's arguments. Its output is then split where each reply starts. A
reply with a slot in it is completed here, or is replaced by its exact ids if those are known.
"""

import re
import secrets
from collections.abc import Iterator, Sequence

from parsers.calls.functions import arguments_text, declaration, dump, leading_instructions
from parsers.cohere.dialect import CHATBOT, END_OF_TURN, START_ACTION, Tokens
from parsers.cohere.numbering import Numbering
from parsers.conversation import (
    Assistant,
    Conversation,
    Instruction,
    Json,
    Message,
    ToolResult,
    User,
    qualify,
    text_of,
)
from parsers.errors import InvalidRequestError
from parsers.tokens.markup import encode_markup, shield
from parsers.tokens.vocabulary import TokenIds, token_ids

_SLOT = f'"{secrets.token_hex(12)}"'
_RESULTS = re.compile(r"<\|START_TOOL_RESULT\|>.*?<\|END_TOOL_RESULT\|>", re.DOTALL)
_RESULT_NUMBER = re.compile(r'(?<=\n        "tool_call_id": ")\d+')


def render_prompt(conversation: Conversation, tokens: Tokens) -> TokenIds:
    vocabulary = tokens.vocabulary
    numbering = Numbering(conversation, tokens)
    opening = tokens.dialect.opening(conversation)
    replies = _replies_with_calls(conversation, numbering)
    # Each segment but the first is a reply, with what follows it up to the next one.
    *segments, last = _lay_out(conversation, numbering, tokens).split(CHATBOT)
    ids = token_ids()
    for segment in segments:
        if numbering.as_written:
            segment = _renumber_results(segment, numbering.as_written)
        if _SLOT in segment:
            reply, transcript = next(replies)
            body, _, following = segment.partition(END_OF_TURN)
            if transcript:
                ids += encode_markup(opening, vocabulary)
                ids.extend(transcript)
                segment = following
            else:
                segment = _fill_slots(body, reply, tokens) + END_OF_TURN + following
        ids += encode_markup(segment + CHATBOT, vocabulary)
    return ids + encode_markup(last + opening, vocabulary)


def _lay_out(conversation: Conversation, numbering: Numbering, tokens: Tokens) -> str:
    options = _options(conversation, numbering)
    if output := conversation.output_format:
        options["json_mode"] = True
        options["json_schema"] = None if output.schema is None else dump(output.schema)
        options |= tokens.dialect.no_citations  # Their markup has no place in a JSON answer.
    try:
        return tokens.dialect.render(shield(options, tokens.vocabulary))
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"The request can't be rendered as a Command prompt: {error}") from error


def _options(conversation: Conversation, numbering: Numbering) -> Json:
    messages = conversation.messages
    open_turn_start = conversation.open_turn_start
    preamble = leading_instructions(conversation)
    about_output = conversation.output_format.description if conversation.output_format else ""
    options: Json = {
        "dev_instruction": "\n\n".join(filter(None, [*preamble, about_output])),
        "available_tools": [declaration(tool) for tool in conversation.tools],
        "documents": [document.data for document in conversation.documents],
        "messages": [
            _message(messages[index], numbering.of_message.get(index, 0), keep_reasoning=index >= open_turn_start)
            for index in range(len(preamble), len(messages))
        ],
    }
    if conversation.effort:
        options["reasoning_type"] = "disabled" if conversation.effort == "none" else "enabled"
    return options


def _message(message: Message, number: int, keep_reasoning: bool) -> Json:
    """`number` is that of a reply's first call, or of the call that a result answers."""
    match message:
        case Instruction():
            return {"role": "system", "content": [_text(message.text)]}
        case User():
            return {"role": "user", "content": [_text(text_of(message.content))]}
        case ToolResult():
            return {"role": "tool", "tool_call_id": str(number), "content": [_text(text_of(message.content))]}
    content: list[Json] = []
    if keep_reasoning and message.reasoning:
        content.append({"type": "thinking", "thinking": message.reasoning})
    if not message.calls:
        content.append(_text(message.text))
    calls = [
        {"id": str(number + offset), "name": qualify(call.namespace, call.name), "parameters": _SLOT}
        for offset, call in enumerate(message.calls)
    ]
    return {"role": "chatbot", "content": content, "tool_calls": calls}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _replies_with_calls(
    conversation: Conversation, numbering: Numbering
) -> Iterator[tuple[Assistant, Sequence[int] | None]]:
    """Each with the ids that stand for it if it is to be repeated as generated."""
    for index, message in enumerate(conversation.messages):
        if isinstance(message, Assistant) and message.calls:
            transcript = message.transcript if index in numbering.replayed else None
            yield message, transcript


def _renumber_results(markup: str, as_written: dict[int, int]) -> str:
    def renumber(number: re.Match[str]) -> str:
        return str(as_written.get(int(number[0]), number[0]))

    return _RESULTS.sub(lambda results: _RESULT_NUMBER.sub(renumber, results[0]), markup)


def _fill_slots(body: str, reply: Assistant, tokens: Tokens) -> str:
    """Puts in the calls' arguments, and the text that melody left out."""
    if text := shield(reply.text, tokens.vocabulary):
        framed = tokens.dialect.start_text + text + tokens.dialect.end_text
        body = body.replace(START_ACTION, framed + START_ACTION)
    start, *after_slots = body.split(_SLOT)
    pieces = [start]
    for call, following in zip(reply.calls, after_slots, strict=True):
        pieces += [shield(arguments_text(call), tokens.vocabulary), following]
    return "".join(pieces)
