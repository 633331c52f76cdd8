"""A model's tokens, read from its `tokenizer.json`. Text and control tokens never turn into each other here."""

import codecs
import functools
import hashlib
import itertools
import re
import sys
from array import array
from collections.abc import Iterable
from typing import TYPE_CHECKING

import orjson

from parsers.errors import UnsupportedModelError
from parsers.interruption import stop_if_unwanted
from parsers.lru import SizedLru
from parsers.tokens.encoders import ordinary_encoder
from parsers.tokens.tokenizer_spec import control_tokens, leading_tokens, text_pieces, textlike_tokens, unflagged_tokens

if TYPE_CHECKING:
    TokenIds = array[int]
else:
    TokenIds = array

DEFAULT_CACHE_BYTES = 128 << 20


def token_ids(tokens: Iterable[int] = ()) -> TokenIds:
    """The array type that SGLang's scheduler takes, so a prompt is never converted on its way there."""
    return array("q", tokens)


def joined_ids(pieces: Iterable[TokenIds]) -> TokenIds:
    """An array that grew piece by piece would ask the system for memory a hundred times."""
    return array("q", b"".join(pieces))


class Vocabulary:
    def __init__(self, tokenizer_json: bytes, cache_bytes: int = DEFAULT_CACHE_BYTES) -> None:
        spec = orjson.loads(tokenizer_json)
        self.fingerprint = hashlib.sha256(tokenizer_json).hexdigest()[:16]
        self.leading_tokens = leading_tokens(spec)
        self.controls = control_tokens(spec)
        self.control_names = {token: name for name, token in self.controls.items()}
        self.unflagged_tokens = unflagged_tokens(spec)
        """The control tokens that the tokenizer doesn't call special. Its own decoder shows them as text."""
        self.textlike_tokens = textlike_tokens(spec)
        """The control tokens that a grammar allows wherever it allows the text that they spell."""
        self.pieces = text_pieces(spec, self.control_names)
        """The bytes of each ordinary token. Every other id, known or not, is a control token."""
        self.size = max(max(self.pieces), max(self.control_names, default=0)) + 1
        self.whole_texts = {token: text for token, piece in self.pieces.items() if (text := _whole_text(piece))}
        self._encode = ordinary_encoder(spec, self.pieces, self.controls)
        self._cache: SizedLru[str, TokenIds] = SizedLru(cache_bytes)

    def control(self, name: str) -> int:
        if name not in self.controls:
            raise UnsupportedModelError(f"the model's tokenizer has no {name} token")
        return self.controls[name]

    @functools.cached_property
    def control_pattern(self) -> re.Pattern[str]:
        """Matches the spelling of any control token, as its only group."""
        matches_nothing = "(?!)"
        return re.compile(f"({_any_of(sorted(self.controls)) or matches_nothing})")

    def encode(self, text: str) -> TokenIds:
        """Ordinary tokens only, whatever the text spells. The result is shared through a cache: don't change it."""
        ids = self._cache.get(text)
        if ids is None:
            stop_if_unwanted()
            ids = token_ids(self._encode(text))
            self._cache.put(text, ids, sys.getsizeof(text) + sys.getsizeof(ids))
        return ids

    def spelling(self, token: int) -> bytes:
        return self.pieces.get(token) or self.control_names.get(token, "").encode()

    def decode(self, tokens: Iterable[int]) -> str:
        """Control tokens are spelled out."""
        return b"".join(map(self.spelling, tokens)).decode(errors="replace")


class Decoder:
    """Turns one stream of tokens into whole characters. Invalid UTF-8 becomes U+FFFD."""

    __slots__ = ("_pieces", "_whole_texts", "pending")

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._whole_texts = vocabulary.whole_texts
        self._pieces = vocabulary.pieces
        self.pending = b""

    def feed(self, token: int) -> str | None:
        """The characters that this token completes, perhaps none; None for a control token."""
        if not self.pending and (text := self._whole_texts.get(token)):
            return text
        piece = self._pieces.get(token)
        if piece is None:
            return None
        data = self.pending + piece
        text, used = codecs.utf_8_decode(data, "replace", False)
        self.pending = data[used:]
        return text

    def flush(self) -> str:
        pending, self.pending = self.pending, b""
        return pending.decode(errors="replace")


def _any_of(names: list[str]) -> str:
    """The longest of the sorted names, as a trie: Gemma has thousands, and a plain list is tried at every `<`."""
    branches = []
    for first, group in itertools.groupby(filter(None, names), key=lambda name: name[0]):
        rests = [name[1:] for name in group]
        branches.append(re.escape(first) + _any_of(rests))
    if not branches:
        return ""
    alternatives = f"(?:{'|'.join(branches)})"
    may_end_here = names[0] == ""
    return alternatives + "?" if may_end_here else alternatives


def _whole_text(piece: bytes) -> str | None:
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return None
