"""Pieces of an xgrammar structural tag, as plain JSON. A grammar ends before the stop token, which the engine adds."""

from parsers.conversation import Json
from parsers.vocabulary import Vocabulary


def token(token_id: int) -> Json:
    """Control tokens go in by id: written as a string, the model could spell one from ordinary tokens."""
    return {"type": "token", "token": token_id}


def literal(text: str) -> Json:
    return {"type": "const_string", "value": text}


def sequence(*elements: Json) -> Json:
    return elements[0] if len(elements) == 1 else {"type": "sequence", "elements": list(elements)}


def either(*elements: Json) -> Json:
    return elements[0] if len(elements) == 1 else {"type": "or", "elements": list(elements)}


def optional(content: Json) -> Json:
    return {"type": "optional", "content": content}


def repeated(content: Json) -> Json:
    return {"type": "star", "content": content}


def free_text(vocabulary: Vocabulary, max_tokens: int | None = None) -> Json:
    """Any ordinary tokens."""
    return {"type": "any_tokens", "exclude_tokens": sorted(vocabulary.control_names), "max_tokens": max_tokens}
