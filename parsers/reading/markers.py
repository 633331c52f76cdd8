"""A syntax's fixed strings, in terms of one vocabulary.

A syntax states them as a template would print them: `</｜DSML｜invoke>`. Which parts of that are control tokens depends
on the vocabulary. A parser needs those parts as marks, and a grammar needs them by id.

A *form* is such a string with slots in it: `<function={name}>`.
"""

import re
from collections.abc import Iterable

from parsers.grammar.blocks import Block, Token, either, sequence
from parsers.reading.cursor import MARKS, Phrase, mark
from parsers.tokens.vocabulary import Vocabulary

_SLOT = re.compile(r"\{(\w+)\}")
_WORD_BREAK = re.compile(f"\n|([{MARKS}])|(?<=>)(?=<)")


def split_form(form: str) -> tuple[str, list[tuple[str, str]]]:
    """What stands before the first slot, and then each slot with what follows it."""
    opening, *rest = _SLOT.split(form)
    return opening, list(zip(rest[::2], rest[1::2], strict=True))


def fill(form: str, **slots: str) -> str:
    """Slots that are not given stay as they are."""
    return _SLOT.sub(lambda slot: slots.get(slot[1], slot[0]), form)


class Markers:
    def __init__(self, vocabulary: Vocabulary, strings: Iterable[str], prose_tags: Iterable[str] = ()) -> None:
        """`prose_tags` are control tokens that a grammar lets a raw string hold."""
        self.vocabulary = vocabulary
        tokens = self.tokens_in(strings)
        self.marks = {token: mark(number) for number, token in enumerate(tokens, start=1)}
        textlike_tokens = [token for token in tokens if token in vocabulary.textlike_tokens]
        self.textlike_spellings = tuple(vocabulary.control_names[token] for token in textlike_tokens)
        """Text under a grammar has to be kept from holding these, or it could hold the tokens themselves."""
        self.quotable_in_strings = self.any_of(self.tokens_in(prose_tags))
        self._phrases: dict[str, Phrase] = {}

    def tokens_in(self, strings: Iterable[str]) -> list[int]:
        names = {name for string in strings for name in self.vocabulary.control_pattern.findall(string)}
        return sorted(self.vocabulary.controls[name] for name in names)

    def any_of(self, tokens: Iterable[int]) -> Block | None:
        choices = [Token(token) for token in tokens]
        return either(*choices) if choices else None

    def marked(self, string: str) -> str:
        """The string as it reaches a parser."""
        return self.vocabulary.control_pattern.sub(lambda name: self.marks[self.vocabulary.controls[name[0]]], string)

    def phrase(self, string: str) -> Phrase:
        """Its words part at line breaks and between tags, where models are free with blank space."""
        if string not in self._phrases:
            pieces = filter(None, _WORD_BREAK.split(self.marked(string)))
            self._phrases[string] = tuple(piece.strip() for piece in pieces if piece.strip())
        return self._phrases[string]

    def has_control(self, string: str) -> bool:
        return bool(self.vocabulary.control_pattern.search(string))

    def block(self, form: str, **slots: Block | str) -> Block:
        """A string in a slot is ordinary text, whatever it spells."""
        opening, rest = split_form(form)
        parts = self._parts(opening)
        for slot, following in rest:
            parts += [slots[slot], *self._parts(following)]
        return sequence(*parts)

    def _parts(self, string: str) -> list[Block | str]:
        parts: list[Block | str] = []
        for position, segment in enumerate(self.vocabulary.control_pattern.split(string)):
            is_control = position % 2 == 1
            parts.append(Token(self.vocabulary.controls[segment]) if is_control else segment)
        return parts
