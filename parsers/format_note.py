"""Where a prompt shows the output format, so that asking for one leaves the cached prefix as it was.

A format that is new comes after the last message. Through the tool loop that follows it stays in that place, so each
prompt still extends the last: the ids of the loop's calls tell under which format they were made.

The tool choice is not shown at all. It may change at every step, and the grammar enforces it.
"""

import json
from dataclasses import replace

from parsers.call_ids import checksum_of, read_stamp
from parsers.conversation import Assistant, Conversation, Instruction, OutputFormat, joined


def format_position(conversation: Conversation) -> int | None:
    """How many messages come before the format. None if none is shown."""
    if conversation.output_format is None:
        return None
    checksum = checksum_of(conversation.output_format)
    messages = conversation.messages
    position = len(messages)
    for index in reversed(range(len(messages))):
        message = messages[index]
        if isinstance(message, Assistant):
            stamp = read_stamp(message.calls[0].id) if message.calls else None
            if stamp is None or stamp.format_checksum != checksum:
                break
            position = index
    is_new = position == len(messages)
    return None if is_new and conversation.is_aside else position


def has_format_from_the_start(conversation: Conversation) -> bool:
    """Whether the session's first request asked for it. A model with a trained place for formats is shown it there."""
    position = format_position(conversation)
    return position is not None and Assistant not in map(type, conversation.messages[:position])


def with_format_in_words(conversation: Conversation) -> Conversation:
    """A copy that has no output format, and says it at the end of a message.

    As a message of its own, it would make many templates start a new turn, or move it to the top.
    """
    position = format_position(conversation)
    messages = list(conversation.messages)
    if conversation.output_format and position is not None:
        words = _in_words(conversation.output_format)
        for index in reversed(range(position)):
            message = messages[index]
            if isinstance(message, Instruction):
                messages[index] = replace(message, text=f"{message.text}\n\n{words}")
                break
            if not isinstance(message, Assistant):
                messages[index] = replace(message, content=joined([*message.content, f"\n\n{words}"], ""))
                break
        else:
            messages.insert(0, Instruction("system", words))
    return replace(conversation, messages=messages, output_format=None)


def _in_words(output_format: OutputFormat) -> str:
    schema = output_format.schema
    shape = (
        "a JSON object." if schema is None else f"JSON that fits this schema: {json.dumps(schema, ensure_ascii=False)}"
    )
    return "\n".join(filter(None, [f"Write your answer as nothing but {shape}", output_format.description]))
