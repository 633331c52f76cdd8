"""Renders a conversation and holds it to the context. It runs in worker threads."""

import itertools

import orjson

from parsers.conversation import Assistant, Call, Conversation, Instruction, Message, Speech, User, text_of
from parsers.errors import InvalidRequestError
from parsers.format import Format
from parsers.prefill import prefill_tokens
from parsers.tokens.vocabulary import TokenIds, Vocabulary
from runtime.limits import MAX_CHARACTERS_PER_CONTEXT_TOKEN, MAX_IMAGES

OVERFLOW = "context_length_exceeded"
_FRAME_TOKENS = 16
"""What a format puts around one message, about."""


def too_long(size: str, context: int, param: str) -> InvalidRequestError:
    message = f"the prompt has {size}, and this model's maximum context length is {context} tokens"
    return InvalidRequestError(message, param, OVERFLOW)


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
    prompt = _tokens(conversation, model_format, param)
    if images:
        _check_survives_encoding(prompt, model_format.vocabulary, param)
    return prompt


def _check_survives_encoding(prompt: TokenIds, vocabulary: Vocabulary, param: str) -> None:
    """SGLang decodes a prompt that has images and encodes it again, which would turn text into control tokens."""
    for is_text, run in itertools.groupby(prompt, vocabulary.pieces.__contains__):
        if is_text and (spelled := vocabulary.control_pattern.search(vocabulary.decode(run))):
            message = f"beside an image, the engine would take the text {spelled[0]} for a control token"
            raise InvalidRequestError(message, param)


def fits(conversation: Conversation, model_format: Format, context: int, reserve: int, param: str) -> bool:
    """Whether its prompt leaves `reserve` tokens of the context free."""
    if _characters(conversation, model_format) > context * MAX_CHARACTERS_PER_CONTEXT_TOKEN:
        return False
    return len(_tokens(conversation, model_format, param)) + reserve <= context


def _tokens(conversation: Conversation, model_format: Format, param: str) -> TokenIds:
    prompt = model_format.render(conversation)
    prompt += prefill_tokens(conversation, model_format, param)
    return prompt


def _characters(conversation: Conversation, model_format: Format) -> int:
    """Reasoning that the format drops doesn't count: it never reaches the prompt, and may outweigh all the rest."""
    messages = list(conversation.messages)
    if conversation.prefill:
        messages.append(conversation.prefill)
    retained = messages[model_format.retention_start(conversation) :]
    count = sum(map(_visible_characters, messages))
    count += sum(len(message.reasoning) for message in retained if isinstance(message, Assistant))
    tools = [(tool.description, tool.parameters) for tool in conversation.tools]
    documents = [document.data for document in conversation.documents]
    count += len(orjson.dumps([tools, documents, dict(conversation.options)]))
    descriptions = [tool.namespace_description for tool in conversation.tools]
    if model_format.groups_namespaces:
        descriptions = list(set(descriptions))
    return count + sum(map(len, descriptions))


def _visible_characters(message: Message) -> int:
    if isinstance(message, Instruction):
        return len(message.text)
    count = 0
    if isinstance(message, Assistant):
        for part in message.parts:
            if isinstance(part, Speech):
                count += len(part.text)
            elif isinstance(part, Call):
                count += len(part.name) + len(part.arguments)
        return count
    for piece in message.content:
        if isinstance(piece, str):
            count += len(piece)
    if isinstance(message, User):
        return count + len(message.name or "")
    # A format may repeat the call's name and id with every result that answers it.
    return count + len(message.call.name) + len(message.call.namespace or "") + len(message.call.id)


def history_length(conversation: Conversation, prompt_length: int, vocabulary: Vocabulary) -> int:
    """About how many of the prompt's tokens come before the messages that follow the last reply. 0 if there is none."""
    newest: list[str] = []
    for message in reversed(conversation.messages):
        if isinstance(message, Assistant):
            newest_length = sum(len(vocabulary.encode(text)) + _FRAME_TOKENS for text in newest)
            return max(prompt_length - newest_length, 1)
        newest.append(message.text if isinstance(message, Instruction) else text_of(message.content))
    return 0
