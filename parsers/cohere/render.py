"""A conversation as a Command prompt, laid out by melody in one pass.

Melody would parse past arguments and dump them again, refuse those that aren't JSON, and drop the text beside a call.
So it gets a slot for each call's arguments, and the turns with slots are completed here.
"""

import re
import secrets
from collections.abc import Iterator, Sequence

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
from parsers.markup import encode_markup, shield
from parsers.reading.functions import arguments_text, declaration, dump, leading_instructions
from parsers.vocabulary import TokenIds, token_ids

_SLOT = f'"{secrets.token_hex(12)}"'
_CALL_NUMBER = re.compile(r'"tool_call_id"\s*:\s*"?(\d+)')
_TOKENS_TO_CALL_NUMBER = 64


def render_prompt(conversation: Conversation, tokens: Tokens) -> TokenIds:
    numbering, vocabulary = Numbering(conversation), tokens.vocabulary
    opening = tokens.dialect.opening(conversation)
    *turns, last = _lay_out(conversation, numbering, tokens).split(CHATBOT)
    steps = _steps(conversation, numbering, tokens)
    ids = token_ids()
    for turn in turns:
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


def _steps(
    conversation: Conversation, numbering: Numbering, tokens: Tokens
) -> Iterator[tuple[Assistant, Sequence[int] | None]]:
    """Each message that has calls, with the ids that stand for it if it is to be repeated as generated."""
    open_turn = conversation.open_turn_start
    for index, message in enumerate(conversation.messages):
        if isinstance(message, Assistant) and message.calls:
            transcript = message.transcript if index >= open_turn else None
            fits = transcript and _fits(transcript, numbering.of_message[index], conversation, tokens)
            yield message, transcript if fits else None


def _fits(transcript: Sequence[int], first_call: int, conversation: Conversation, tokens: Tokens) -> bool:
    """A client may since have switched reasoning on or off, or renumbered the calls by cutting the history."""
    thinks = tokens.end_thinking in transcript
    if thinks and conversation.effort == "none":
        return False
    if tokens.start_action not in transcript or (tokens.dialect.starts_thinking(conversation) and not thinks):
        return False
    start = transcript.index(tokens.start_action)
    written = _CALL_NUMBER.search(tokens.vocabulary.decode(transcript[start : start + _TOKENS_TO_CALL_NUMBER]))
    return not written or written[1] == str(first_call)


def _complete(body: str, message: Assistant, tokens: Tokens) -> str:
    if text := shield(message.text, tokens.vocabulary):
        body = body.replace(START_ACTION, tokens.dialect.start_text + text + tokens.dialect.end_text + START_ACTION)
    arguments = shield([arguments_text(call) for call in message.calls], tokens.vocabulary)
    return "".join(frame + inside for frame, inside in zip(body.split(_SLOT), [*arguments, ""], strict=True))
