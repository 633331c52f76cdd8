"""Renders a conversation and holds it to the context. It runs in worker threads."""

import dataclasses
import itertools
from bisect import bisect_left

import orjson

from parsers.conversation import Assistant, Conversation, Instruction, Message, User
from parsers.errors import InvalidRequestError
from parsers.format import Format
from parsers.prefill import prefill_tokens
from parsers.tokens.vocabulary import TokenIds, Vocabulary
from runtime.limits import MAX_CHARACTERS_PER_CONTEXT_TOKEN, MAX_IMAGES


def too_long(size: str, context: int, param: str) -> InvalidRequestError:
    message = f"the prompt has {size}, and this model's maximum context length is {context} tokens"
    return InvalidRequestError(message, param, "context_length_exceeded")


def check_characters(count: int, context: int, param: str) -> None:
    """Refuses at once what would take seconds to encode and could not fit."""
    most = context * MAX_CHARACTERS_PER_CONTEXT_TOKEN
    if count > most:
        raise too_long(f"{count} characters (at most {most} are read)", context, param)


def render(conversation: Conversation, model_format: Format, context: int, param: str) -> TokenIds:
    images = conversation.images
    if images and not model_format.takes_images:
        raise InvalidRequestError("this model takes text only, and the request has an image", param)
    if len(images) > MAX_IMAGES:
        raise InvalidRequestError(f"a request may have at most {MAX_IMAGES} images", param)
    if conversation.documents and not model_format.takes_documents:
        raise InvalidRequestError(f"the {model_format.name} format has no place for documents", "documents")
    check_characters(_characters(conversation, model_format), context, param)
    prompt = model_format.render(conversation)
    prompt += prefill_tokens(conversation, model_format, param)
    if images:
        _check_survives_encoding(prompt, model_format.vocabulary, param)
    return prompt


def _check_survives_encoding(prompt: TokenIds, vocabulary: Vocabulary, param: str) -> None:
    """SGLang decodes a prompt that has images and encodes it again, which would turn text into control tokens."""
    for is_text, run in itertools.groupby(prompt, vocabulary.pieces.__contains__):
        if is_text and (spelled := vocabulary.control_pattern.search(vocabulary.decode(run))):
            message = f"beside an image, the engine would take the text {spelled[0]} for a control token"
            raise InvalidRequestError(message, param)


def drop_old_turns(conversation: Conversation, model_format: Format, context: int, reserve: int) -> Conversation:
    """Drops the fewest whole turns that leave `reserve` tokens free. Instructions and the last turn always stay."""
    messages = conversation.messages
    starts = [
        index
        for index, message in enumerate(messages)
        if index == 0 or (isinstance(message, User) and not isinstance(messages[index - 1], User | Instruction))
    ]

    def from_turn(start: int) -> Conversation:
        instructions = [message for message in messages[:start] if isinstance(message, Instruction)]
        return dataclasses.replace(conversation, messages=[*instructions, *messages[start:]])

    def fits(start: int) -> bool:
        shortened = from_turn(start)
        if _characters(shortened, model_format) > context * MAX_CHARACTERS_PER_CONTEXT_TOKEN:
            return False
        return len(model_format.render(shortened)) + reserve <= context

    if fits(0):
        return conversation
    return from_turn(starts[bisect_left(starts, True, hi=len(starts) - 1, key=fits)])


def _characters(conversation: Conversation, model_format: Format) -> int:
    """Reasoning that the format drops doesn't count: it never reaches the prompt, and may outweigh all the rest."""
    prefill = [conversation.prefill] if conversation.prefill else []
    retained = conversation.messages[model_format.retention_start(conversation) :] + prefill
    reasoning = sum(len(message.reasoning) for message in retained if isinstance(message, Assistant))
    tools = [(tool.description, tool.parameters) for tool in conversation.tools]
    declared = orjson.dumps([tools, [document.data for document in conversation.documents]])
    descriptions = [tool.namespace_description for tool in conversation.tools]
    of_namespaces = sum(map(len, set(descriptions) if model_format.groups_namespaces else descriptions))
    return sum(map(_visible_characters, conversation.messages + prefill)) + reasoning + len(declared) + of_namespaces


def _visible_characters(message: Message) -> int:
    if isinstance(message, Instruction):
        return len(message.text)
    if isinstance(message, Assistant):
        return len(message.text) + sum(len(call.name) + len(call.arguments) for call in message.calls)
    content = sum(len(part) for part in message.content if isinstance(part, str))
    if isinstance(message, User):
        return content + len(message.name or "")
    # A format may repeat the call's name and id with every result that answers it.
    return content + len(message.call.name) + len(message.call.namespace or "") + len(message.call.id)
