"""Text to ordinary tokens. Both encoders release the GIL, so a long prompt doesn't hold up the streams."""

import itertools
import re
from collections.abc import Callable

import orjson
import tiktoken
import tokenizers

from parsers.conversation import Json
from parsers.tokenizer_spec import steps

Encoder = Callable[[str], list[int]]

# tiktoken's regex engine overflows its stack on a run of about a million spaces, so such runs are cut.
_LONGEST_RUN = 100_000
_LONG_RUN = re.compile(rf"(?<!\s)\s{{{_LONGEST_RUN},}}")


def ordinary_encoder(spec: Json, pieces: dict[int, bytes], controls: dict[str, int]) -> Encoder:
    """Harmony's vocabulary is tiktoken's own, with ids for merge ranks, and tiktoken is several times faster."""
    if "<|channel|>" in controls and "<|constrain|>" in controls:
        return _tiktoken_encoder(spec, pieces)
    return _spelling_out(_tokenizers_encoder(spec, controls), pieces, controls)


def _tiktoken_encoder(spec: Json, pieces: dict[int, bytes]) -> Encoder:
    pattern = next(step["pattern"]["Regex"] for step in steps(spec["pre_tokenizer"]) if step["type"] == "Split")
    ranks = {piece: token for token, piece in pieces.items()}
    encoding = tiktoken.Encoding("model", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})

    def encode(text: str) -> list[int]:
        if len(text) < 5 * _LONGEST_RUN:
            return encoding.encode_ordinary(text)
        runs = _LONG_RUN.finditer(text)
        cuts = [0, *(cut for run in runs for cut in range(run.start(), run.end(), _LONGEST_RUN)), len(text)]
        return [token for start, end in itertools.pairwise(cuts) for token in encoding.encode_ordinary(text[start:end])]

    return encode


def _tokenizers_encoder(spec: Json, controls: dict[str, int]) -> Encoder:
    for token in spec["added_tokens"]:
        token["special"] = token["content"] in controls
    for step in steps(spec["pre_tokenizer"]):
        # "first" puts a space before the start of the input only, and text here always follows a control token.
        if step["type"] == "Metaspace" and step.get("prepend_scheme") == "first":
            step["prepend_scheme"] = "never"
    tokenizer = tokenizers.Tokenizer.from_str(orjson.dumps(spec | {"truncation": None, "padding": None}).decode())
    tokenizer.encode_special_tokens = True

    def encode(text: str) -> list[int]:
        ids: list[int] = tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids
        return ids

    return encode


def _spelling_out(encode: Encoder, pieces: dict[int, bytes], controls: dict[str, int]) -> Encoder:
    """A SentencePiece model has its control tokens among its pieces, and may make one out of text."""
    single = {piece[0]: token for token, piece in pieces.items() if len(piece) == 1}
    spelled = {token: [single[byte] for byte in name.encode() if byte in single] for name, token in controls.items()}

    def encode_safely(text: str) -> list[int]:
        ids = encode(text)
        if spelled.keys().isdisjoint(ids):
            return ids
        return [part for token in ids for part in spelled.get(token, [token])]

    return encode_safely
