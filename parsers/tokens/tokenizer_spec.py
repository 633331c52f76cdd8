"""Reads the token tables out of a parsed `tokenizer.json`."""

import itertools
import re
from collections.abc import Container, Iterator

from parsers.conversation import Json

# Many control tokens are added tokens that their tokenizers don't flag as special. These are their shapes.
_MARKUP_SHAPES = [
    r"<\S+>",  # Qwen's <think>
    r"\[/?[A-Z_]+\]",  # Mistral's [THINK]
    r"\S*｜\S*|</?dsml:",  # DeepSeek's ｜DSML｜
    r"\]\S+\[|\]~b\]|\[e~\[",  # MiniMax's ]<]minimax[>[
    r"/nothink",  # GLM's switch
]
_MARKUP = re.compile("|".join(_MARKUP_SHAPES))
# Gemma's tokenizer has added tokens for HTML, which is text.
_HTML = re.compile(
    r"</?(?:[abisu]|h[1-6]|t[dhr]|t(?:head|body|foot)|table|caption|blockquote|strong|em|su[bp]|code"
    r"|html|body|img|span|[ou]l|li|div|iframe|footer)>"
)
_BYTE_FALLBACK = re.compile(r"<0x([0-9A-F]{2})>")
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
# Byte-level vocabularies write the other bytes, in order, as the characters from U+0100 on.
_SHIFTED = {0x100 + rank: byte for rank, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))}
_SHIFTS = {byte: character for character, byte in _SHIFTED.items()}


def components(stage: Json | None) -> Iterator[Json]:
    """The components of a tokenizer's stage, with sequences flattened."""
    if stage is None:
        return
    if stage["type"] != "Sequence":
        yield stage
    for key in ("normalizers", "pretokenizers", "processors", "decoders"):
        for inner in stage.get(key, ()):
            yield from components(inner)


def control_tokens(spec: Json) -> dict[str, int]:
    return {token["content"]: token["id"] for token in spec["added_tokens"] if _is_control(token)}


def unflagged_tokens(spec: Json) -> frozenset[int]:
    return frozenset(token["id"] for token in spec["added_tokens"] if _is_control(token) and not token["special"])


def textlike_tokens(spec: Json) -> frozenset[int]:
    """The control tokens that llguidance takes for the text that they spell. It goes by flags and angle brackets."""
    unflagged = (token for token in spec["added_tokens"] if _is_control(token) and not token["special"])
    return frozenset(token["id"] for token in unflagged if not re.fullmatch("<.*>", token["content"]))


def _is_control(added_token: Json) -> bool:
    spelling = added_token["content"]
    if _BYTE_FALLBACK.fullmatch(spelling):
        return False
    if added_token["special"]:
        return True
    return bool(_MARKUP.fullmatch(spelling)) and not _HTML.fullmatch(spelling)


def leading_tokens(spec: Json) -> list[int]:
    """What the tokenizer puts before a plain text, such as its beginning-of-text token."""
    for component in components(spec["post_processor"]):
        if component["type"] == "TemplateProcessing":
            leading = itertools.takewhile(lambda piece: "SpecialToken" in piece, component["single"])
            return [
                token for piece in leading for token in component["special_tokens"][piece["SpecialToken"]["id"]]["ids"]
            ]
    return []


def text_pieces(spec: Json, controls: Container[int]) -> dict[int, bytes]:
    vocab = spec["model"]["vocab"]
    if isinstance(vocab, list):  # A Unigram model lists pieces with their scores.
        vocab = {piece: token for token, (piece, _) in enumerate(vocab)}
    byte_level = any(component["type"] == "ByteLevel" for component in components(spec["decoder"]))
    to_bytes = _byte_level_piece if byte_level else _sentencepiece
    added = {token["id"]: token["content"] for token in spec["added_tokens"]}
    pieces = {token: to_bytes(piece) for piece, token in vocab.items() if token not in added}
    for token, content in added.items():
        if token not in controls:
            pieces[token] = content.encode() if byte_level else _sentencepiece(content)
    return pieces


def byte_level_spelling(piece: bytes) -> str:
    return piece.decode("latin-1").translate(_SHIFTS)


def _byte_level_piece(piece: str) -> bytes:
    return piece.translate(_SHIFTED).encode("latin-1", errors="replace")


def _sentencepiece(piece: str) -> bytes:
    if byte := _BYTE_FALLBACK.fullmatch(piece):
        return bytes.fromhex(byte[1])
    return piece.replace("▁", " ").encode()
