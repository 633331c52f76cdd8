"""Makes a `tokenizer.json` of a `tiktoken.model`, which is what Kimi's checkpoints ship.

That file holds only the bytes and rank of each ordinary token. The control tokens are in `tokenizer_config.json`. The
pattern that splits text into words is in the checkpoint's Python code, which is never run here, so it is stated below.
"""

import base64

import orjson

from parsers.conversation import Json
from parsers.errors import UnsupportedModelError
from parsers.tokens.tokenizer_spec import byte_level_spelling

_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
KIMI_WORDS = "|".join(
    [
        r"[\p{Han}]+",
        f"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}",
        f"{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}",
        r"\p{N}{1,3}",
        r" ?[^\s\p{L}\p{N}]+[\r\n]*",
        r"\s*[\r\n]+",
        r"\s+(?!\S)",
        r"\s+",
    ]
)
_KIMI_CONTROL_COUNT = 256


def kimi_tokenizer_json(model_file: bytes, tokenizer_config: Json) -> bytes:
    try:
        lines = (line.split() for line in model_file.splitlines() if line)
        ranks = {base64.b64decode(piece, validate=True): int(rank) for piece, rank in lines}
    except ValueError as error:
        raise UnsupportedModelError(f"the model's tiktoken.model can't be read: {error}") from error
    named = {int(token): entry["content"] for token, entry in tokenizer_config.get("added_tokens_decoder", {}).items()}
    control_ids = range(len(ranks), len(ranks) + _KIMI_CONTROL_COUNT)
    controls = {token: f"<|reserved_token_{token}|>" for token in control_ids} | named
    return orjson.dumps(byte_level_spec(ranks, KIMI_WORDS, controls))


def byte_level_spec(ranks: dict[bytes, int], word_pattern: str, controls: dict[int, str]) -> Json:
    """The contents of a `tokenizer.json` that encodes as tiktoken does."""
    vocab = {byte_level_spelling(piece): rank for piece, rank in ranks.items()}
    merges = _merges(vocab)
    # An added token keeps its id only if the model has it too.
    vocab |= {name: token for token, name in controls.items()}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    split = {"type": "Split", "pattern": {"Regex": word_pattern}, "behavior": "Isolated", "invert": False}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    return {
        "version": "1.0",
        "added_tokens": [{"id": token, "content": name, **flags} for token, name in sorted(controls.items())],
        "normalizer": None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [split, byte_level]},
        "post_processor": None,
        "decoder": byte_level,
        "model": {"type": "BPE", "ignore_merges": True, "vocab": vocab, "merges": merges},
    }


def _merges(ranks: dict[str, int]) -> list[tuple[str, str]]:
    """Any two tokens merge if they spell a third, and those that spell the one of lowest rank merge first."""
    merges = []
    for piece in sorted(ranks, key=ranks.__getitem__):
        for cut in range(1, len(piece)):
            left, right = piece[:cut], piece[cut:]
            if left in ranks and right in ranks:
                merges.append((left, right))
    return merges
