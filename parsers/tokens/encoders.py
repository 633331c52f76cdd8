"""Text to ordinary tokens. Both encoders release the GIL, so a long prompt doesn't hold up the streams."""

import re
from collections.abc import Callable

import orjson
import tiktoken
import tokenizers

from parsers.conversation import Json
from parsers.interruption import stop_if_unwanted
from parsers.tokens.tokenizer_spec import components

Encoder = Callable[[str], list[int]]

# A long text is encoded in slices, between which the work can be stopped. That also keeps tiktoken's regex engine from
# overflowing its stack, which it does on a run of about a million spaces.
_SLICE = 200_000
# No byte-level tokenizer joins a letter with the white space, digit or mark that follows it.
_WORD_END = re.compile(r"""[^\W\d_](?=[ \n0-9,.;:"，。])""")


def ordinary_encoder(spec: Json, pieces: dict[int, bytes], controls: dict[str, int]) -> Encoder:
    """Harmony's vocabulary is tiktoken's own, with ids for merge ranks, and tiktoken is several times faster."""
    if "<|channel|>" in controls and "<|constrain|>" in controls:
        return _in_slices(_tiktoken_encoder(spec, pieces))
    encode = _without_control_tokens(_tokenizers_encoder(spec, controls), pieces, controls)
    byte_levels = [component for component in components(spec["pre_tokenizer"]) if component["type"] == "ByteLevel"]
    if byte_levels and not byte_levels[0]["add_prefix_space"]:
        return _in_slices(encode)
    return encode  # It might put a space before each slice.


def _in_slices(encode: Encoder) -> Encoder:
    """The tokens are those of the whole text, unless it has `_SLICE` characters in a row in which no word ends."""

    def encode_slices(text: str) -> list[int]:
        ids: list[int] = []
        start = 0
        while len(text) - start > 2 * _SLICE:
            word_end = _WORD_END.search(text, start + _SLICE, start + 2 * _SLICE)
            end = word_end.end() if word_end else start + 2 * _SLICE
            ids += encode(text[start:end])
            stop_if_unwanted()
            start = end
        return ids + encode(text[start:])

    return encode_slices


def _tiktoken_encoder(spec: Json, pieces: dict[int, bytes]) -> Encoder:
    pattern = next(
        component["pattern"]["Regex"] for component in components(spec["pre_tokenizer"]) if component["type"] == "Split"
    )
    ranks = {piece: token for token, piece in pieces.items()}
    return tiktoken.Encoding("model", pat_str=pattern, mergeable_ranks=ranks, special_tokens={}).encode_ordinary


def _tokenizers_encoder(spec: Json, controls: dict[str, int]) -> Encoder:
    for token in spec["added_tokens"]:
        token["special"] = token["content"] in controls
    for component in components(spec["pre_tokenizer"]):
        # "first" puts a space before the start of the input only, and text here always follows a control token.
        if component["type"] == "Metaspace" and component.get("prepend_scheme") == "first":
            component["prepend_scheme"] = "never"
    tokenizer = tokenizers.Tokenizer.from_str(orjson.dumps(spec | {"truncation": None, "padding": None}).decode())
    tokenizer.encode_special_tokens = True

    def encode(text: str) -> list[int]:
        ids: list[int] = tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids
        return ids

    return encode


def _without_control_tokens(encode: Encoder, pieces: dict[int, bytes], controls: dict[str, int]) -> Encoder:
    """A SentencePiece model has its control tokens among its pieces, and may make one out of text."""
    byte_tokens = {piece[0]: token for token, piece in pieces.items() if len(piece) == 1}
    spelled: dict[int, list[int]] = {}
    for name, token in controls.items():
        spelled[token] = [byte_tokens[byte] for byte in name.encode() if byte in byte_tokens]

    def encode_safely(text: str) -> list[int]:
        ids = encode(text)
        if spelled.keys().isdisjoint(ids):
            return ids
        return [part for token in ids for part in spelled.get(token, [token])]

    return encode_safely
