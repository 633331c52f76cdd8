"""For formats whose prompt comes out of a text template, where users' text and control tokens share one string."""

import secrets
from typing import Any, TypeVar

from parsers.tokens.vocabulary import TokenIds, Vocabulary, token_ids

T = TypeVar("T")

# Letters and digits pass through any JSON or XML escaping that a template applies.
_BREAK = "x" + secrets.token_hex(12)


def shield(value: T, vocabulary: Vocabulary) -> T:
    """A copy of JSON-like data in which no string spells a control token, to hand to a template."""

    def visit(item: Any) -> Any:
        if isinstance(item, str):
            # Every `<` is broken off, since a template that deletes a word may join what is left into a token.
            broken = item.replace("<", "<" + _BREAK)
            return vocabulary.control_pattern.sub(lambda found: found[0][0] + _BREAK + found[0][1:], broken)
        if isinstance(item, dict):
            return {visit(key): visit(inner) for key, inner in item.items()}
        return [visit(inner) for inner in item] if isinstance(item, list | tuple) else item

    shielded: T = visit(value)
    return shielded


def encode_markup(markup: str, vocabulary: Vocabulary) -> TokenIds:
    """Encodes a template's output: its own control tokens by id, and what `shield` hid as the text that it was."""
    ids = token_ids()
    for position, segment in enumerate(vocabulary.control_pattern.split(markup)):
        if position % 2:
            ids.append(vocabulary.controls[segment])
        elif segment:
            ids += vocabulary.encode(segment.replace(_BREAK, ""))
    return ids
