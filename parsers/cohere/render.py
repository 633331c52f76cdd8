"""A conversation as a Command prompt, laid out by melody in one pass.

Melody would parse past arguments and dump them again, refuse those that aren't JSON, and drop the text beside a call.
So it gets a slot for each call's arguments, and the turns with slots are completed here.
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
    numbering, vocabulary = Numbering(conversation, tokens), tokens.vocabulary
    opening = tokens.dialect.opening(conversation)
    *turns, last = _lay_out(conversation, numbering, tokens).split(CHATBOT)
    steps = _steps(conversation, numbering)
    ids = token_ids()
    for turn in turns:
        if numbering.as_written:
            turn = _renumber_results(turn, numbering.as_written)
        if _SLOT in turn:
            message, transcript = next(steps)
            body, _, rest = turn.partition(END_OF_TURN)
            if transcript:
                ids += encode_markup(opening, vocabulary)
                ids.extend(transcript)
                turn = rest
            else:
                turn = _complete(body, message, tokens) + END_OF_TURN + rest
        ids += encode_markup(turn + CHATBOT, vocabulary)
    return ids + encode_markup(last + opening, vocabulary)


def _lay_out(conversation: Conversation, numbering: Numbering, tokens: Tokens) -> str:
    options = _options(conversation, numbering)
    if output := conversation.output_format:
        options |= {"json_mode": True, "json_schema": None if output.schema is None else dump(output.schema)}
        options |= tokens.dialect.no_citations  # Their markup has no place in a JSON answer.
    try:
        return tokens.dialect.render(shield(options, tokens.vocabulary))
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"The request can't be rendered as a Command prompt: {error}") from error


def _options(conversation: Conversation, numbering: Numbering) -> Json:
    messages, open_turn = conversation.messages, conversation.open_turn_start
    preamble = leading_instructions(conversation)
    about_output = conversation.output_format.description if conversation.output_format else ""
    options: Json = {
        "dev_instruction": "\n\n".join(filter(None, [*preamble, about_output])),
        "available_tools": [declaration(tool) for tool in conversation.tools],
        "documents": [document.data for document in conversation.documents],
        "messages": [
            _message(messages[index], numbering.of_message.get(index, 0), keep_reasoning=index >= open_turn)
            for index in range(len(preamble), len(messages))
        ],
    }
    if conversation.effort:
        options["reasoning_type"] = "disabled" if conversation.effort == "none" else "enabled"
    return options


def _message(message: Message, number: int, keep_reasoning: bool) -> Json:
    match message:
        case Instruction():
            return {"role": "system", "content": [_text(message.text)]}
        case User():
            return {"role": "user", "content": [_text(text_of(message.content))]}
        case ToolResult():
            return {"role": "tool", "tool_call_id": str(number), "content": [_text(text_of(message.content))]}
    reasoning = message.reasoning if keep_reasoning else ""
    content = [{"type": "thinking", "thinking": reasoning}] if reasoning else []
    calls = [
        {"id": str(number + offset), "name": qualify(call.namespace, call.name), "parameters": _SLOT}
        for offset, call in enumerate(message.calls)
    ]
    return {"role": "chatbot", "content": content if calls else [*content, _text(message.text)], "tool_calls": calls}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _steps(conversation: Conversation, numbering: Numbering) -> Iterator[tuple[Assistant, Sequence[int] | None]]:
    """Each message that has calls, with the ids that stand for it if it is to be repeated as generated."""
    for index, message in enumerate(conversation.messages):
        if isinstance(message, Assistant) and message.calls:
            yield message, message.transcript if index in numbering.replayed else None


def _renumber_results(markup: str, as_written: dict[int, int]) -> str:
    def renumber(number: re.Match[str]) -> str:
        return str(as_written.get(int(number[0]), number[0]))

    return _RESULTS.sub(lambda results: _RESULT_NUMBER.sub(renumber, results[0]), markup)


def _complete(body: str, message: Assistant, tokens: Tokens) -> str:
    if text := shield(message.text, tokens.vocabulary):
        body = body.replace(START_ACTION, tokens.dialect.start_text + text + tokens.dialect.end_text + START_ACTION)
    arguments = shield([arguments_text(call) for call in message.calls], tokens.vocabulary)
    return "".join(frame + inside for frame, inside in zip(body.split(_SLOT), [*arguments, ""], strict=True))
