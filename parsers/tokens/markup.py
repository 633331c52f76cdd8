"""For formats whose prompt comes out of a text template, where users' text and control tokens share one string.

`shield` puts a secret word into users' text, right after each character with which a control token could start. No
control token can then be found in that text, or across its end. `encode_markup` splits the template's output at the
control tokens that are left, which are the template's own, and takes the secret word out of the text between them.
"""

import functools
import re
import secrets
from typing import Any, TypeVar

from parsers.tokens.vocabulary import TokenIds, Vocabulary, token_ids

T = TypeVar("T")


def secret_word() -> str:
    """It is all digits, which pass through any escaping or change of case that a template applies."""
    return f"{secrets.randbelow(10**30):030}"


_BREAK = secret_word()


def shield(value: T, vocabulary: Vocabulary) -> T:
    """A copy of JSON-like data in which no string spells a control token, to hand to a template."""
    shielded: Any = value
    if isinstance(value, str):
        shielded = _shield_text(value, vocabulary)
    elif isinstance(value, dict):
        shielded = {_shield_key(key, vocabulary): shield(inner, vocabulary) for key, inner in value.items()}
    elif isinstance(value, list | tuple):
        shielded = [shield(inner, vocabulary) for inner in value]
    result: T = shielded
    return result


def encode_markup(markup: str, vocabulary: Vocabulary) -> TokenIds:
    """Encodes a template's output: its own control tokens by id, and what `shield` hid as the text that it was."""
    ids = token_ids()
    for position, segment in enumerate(vocabulary.control_pattern.split(markup)):
        is_control = position % 2 == 1
        if is_control:
            ids.append(vocabulary.controls[segment])
        elif segment:
            ids += vocabulary.encode(segment.replace(_BREAK, ""))
    return ids


def _shield_text(text: str, vocabulary: Vocabulary) -> str:
    for initial in _punctuation_initials(vocabulary):
        text = text.replace(initial, initial + _BREAK)
    # What is left are tokens that start with a letter. Breaking at every such letter would spoil a schema's keywords.
    return vocabulary.control_pattern.sub(_broken, text)


def _shield_key(key: str, vocabulary: Vocabulary) -> str:
    """A template may write a key as a tag, and so make `<think>` of `think`."""
    if f"<{key}>" in vocabulary.controls or f"</{key}>" in vocabulary.controls:
        return _BREAK + _shield_text(key, vocabulary)
    return _shield_text(key, vocabulary)


def _broken(spelling: re.Match[str]) -> str:
    return _BREAK.join(spelling[0])


@functools.lru_cache(maxsize=1)  # An unbounded cache would keep every vocabulary alive.
def _punctuation_initials(vocabulary: Vocabulary) -> list[str]:
    initials = {name[0] for name in vocabulary.controls}
    return [initial for initial in initials if not initial.isalnum() and not initial.isspace()]
