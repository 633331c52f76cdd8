"""Reads the token tables out of a parsed `tokenizer.json`."""

import itertools
import re
from collections.abc import Container, Iterator

from parsers.conversation import Json

# Qwen's <think> and Cohere's <|START_ACTION|> are added tokens that their tokenizers don't flag as special.
_MARKUP = re.compile(r"<\S+>|\[/?[A-Z_]+\]")
# Gemma's tokenizer has added tokens for HTML, which is text.
_HTML = re.compile(
    r"</?(?:[abisu]|h[1-6]|t[dhr]|t(?:head|body|foot)|table|caption|blockquote|strong|em|su[bp]|code"
    r"|html|body|img|span|[ou]l|li|div|iframe|footer)>"
)
_BYTE_FALLBACK = re.compile(r"<0x([0-9A-F]{2})>")
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
# Byte-level vocabularies write the other bytes, in order, as the characters from U+0100 on.
_SHIFTED = {0x100 + rank: byte for rank, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))}


def steps(stage: Json | None) -> Iterator[Json]:
    """The steps of a tokenizer's stage, with sequences flattened."""
    if stage is None:
        return
    if stage["type"] != "Sequence":
        yield stage
    for key in ("normalizers", "pretokenizers", "processors", "decoders"):
        for inner in stage.get(key, ()):
            yield from steps(inner)


def control_tokens(spec: Json) -> dict[str, int]:
    added = (token for token in spec["added_tokens"] if not _BYTE_FALLBACK.fullmatch(token["content"]))
    return {token["content"]: token["id"] for token in added if token["special"] or _is_markup(token["content"])}


def _is_markup(spelling: str) -> bool:
    return bool(_MARKUP.fullmatch(spelling)) and not _HTML.fullmatch(spelling)


def leading_tokens(spec: Json) -> list[int]:
    """What the tokenizer puts before a plain text, such as its beginning-of-text token."""
    for step in steps(spec["post_processor"]):
        if step["type"] == "TemplateProcessing":
            leading = itertools.takewhile(lambda piece: "SpecialToken" in piece, step["single"])
            return [token for piece in leading for token in step["special_tokens"][piece["SpecialToken"]["id"]]["ids"]]
    return []


def text_pieces(spec: Json, controls: Container[int]) -> dict[int, bytes]:
    vocab = spec["model"]["vocab"]
    if isinstance(vocab, list):  # A Unigram model lists pieces with their scores.
        vocab = {piece: token for token, (piece, _) in enumerate(vocab)}
    byte_level = any(step["type"] == "ByteLevel" for step in steps(spec["decoder"]))
    to_bytes = _byte_level_piece if byte_level else _sentencepiece
    added = {token["id"]: token["content"] for token in spec["added_tokens"]}
    pieces = {token: to_bytes(piece) for piece, token in vocab.items() if token not in added}
    for token, content in added.items():
        if token not in controls:
            pieces[token] = content.encode() if byte_level else _sentencepiece(content)
    return pieces


def _byte_level_piece(piece: str) -> bytes:
    return piece.translate(_SHIFTED).encode("latin-1", errors="replace")


def _sentencepiece(piece: str) -> bytes:
    if byte := _BYTE_FALLBACK.fullmatch(piece):
        return bytes.fromhex(byte[1])
    return piece.replace("▁", " ").encode()
