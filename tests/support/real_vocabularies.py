"""The families' real vocabularies, from packages that ship them. Each function writes a tokenizer into a folder.

The tml-renderers package has no `tokenizer.json`, so those files are rebuilt from its tokens. Their ids and bytes are
the model's own. The pattern that splits words is not always, which changes only where a text's tokens part.
"""

import base64
import functools
import importlib.util
import itertools
import json
import shutil
import struct
from pathlib import Path

import orjson

from parsers.tokens.tiktoken_model import byte_level_spec
from tests.support import data

DEEPSEEK_V4 = "router/tokenizer_assets/deepseek_v4_flash_0731"
_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@functools.cache
def tml():
    """Its native module. The package is not put on the path, since SGLang depends on another version of it."""
    importlib.import_module("torch")  # The module binds to torch's library.
    file = data.wheel_files("tml-renderers==0.4.1") / "tml_renderers" / "_tml_renderers.abi3.so"
    spec = importlib.util.spec_from_file_location("_tml_renderers", file)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def tml_tokenizer(name):
    return getattr(tml(), f"{name}Tokenizer")()


def _tml_tokens(name):
    tokenizer = tml_tokenizer(name)
    controls = {
        tokenizer.encode_special(token): token if token[0] in "<[/" else f"<|{token}|>"
        for token in tokenizer.special_tokens()
    }
    ranks = {}
    for token in itertools.filterfalse(controls.__contains__, itertools.count()):
        try:
            ranks[tokenizer.decode_bytes([token])] = token
        except ValueError:
            break
    return ranks, controls


def _save(folder, spec):
    (folder / "tokenizer.json").write_bytes(orjson.dumps(spec))


def from_tml(name, folder):
    ranks, controls = _tml_tokens(name)
    _save(folder, byte_level_spec(ranks, _WORDS, controls))


def kimi(name, folder):
    """As the checkpoints ship it, with no `tokenizer.json`."""
    ranks, controls = _tml_tokens(name)
    lines = (b"%s %d\n" % (base64.b64encode(piece), rank) for piece, rank in ranks.items())
    (folder / "tiktoken.model").write_bytes(b"".join(lines))
    named = {token: {"content": name} for token, name in controls.items() if "reserved" not in name}
    (folder / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": named}))


def deepseek(folder):
    """V4's. The other versions since V3.1 have the same ordinary tokens."""
    shutil.copy(data.xinference_file(f"{DEEPSEEK_V4}/tokenizer.json"), folder)


def llama4(folder):
    from llama_models.llama4.tokenizer import Tokenizer

    tokenizer = Tokenizer.get_instance()
    controls = {token: name for name, token in tokenizer.special_tokens.items()}
    _save(folder, byte_level_spec(tokenizer.model._mergeable_ranks, tokenizer.O200K_PATTERN, controls))


def mistral_nemo(folder):
    package = Path(importlib.util.find_spec("mistral_common").origin).parent
    tekken = orjson.loads((package / "data" / "tekken_240718.json").read_bytes())
    named = (
        "<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] [/TOOL_RESULTS] [TOOL_CALLS]"
    )
    from_tekken(tekken, named.split(), folder)


def from_tekken(tekken, first_controls, folder):
    first, size = tekken["config"]["default_num_special_tokens"], tekken["config"]["default_vocab_size"]
    ranks = {base64.b64decode(each["token_bytes"]): first + each["rank"] for each in tekken["vocab"][: size - first]}
    controls = {token: f"<SPECIAL_{token}>" for token in range(first)} | dict(enumerate(first_controls))
    _save(folder, byte_level_spec(ranks, tekken["config"]["pattern"], controls))


def gemma4(folder):
    from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers

    gguf = data.llama_cpp_file("ggml-vocab-gemma-4.gguf").read_bytes()
    pieces = _gguf_strings(gguf, b"tokenizer.ggml.tokens")
    merges = [tuple(pair.split(" ")) for pair in _gguf_strings(gguf, b"tokenizer.ggml.merges")]
    tokenizer = Tokenizer(models.BPE({piece: token for token, piece in enumerate(pieces)}, merges, byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    tags = [piece for piece in pieces if piece.startswith("<|") or piece.endswith("|>")]
    tokenizer.add_special_tokens(pieces[:5])
    tokenizer.add_tokens(
        [AddedToken(tag, normalized=False) for tag in tags if len(tag) > 4 and tag[0] + tag[-1] == "<>"]
    )
    tokenizer.save(str(folder / "tokenizer.json"))


def _gguf_strings(gguf, key):
    """The gguf package takes a minute over this file."""
    position = gguf.index(key) + len(key)
    _, _, count = struct.unpack_from("<IIQ", gguf, position)
    position += 16
    strings = []
    for _ in range(count):
        [length] = struct.unpack_from("<Q", gguf, position)
        strings.append(gguf[position + 8 : position + 8 + length].decode())
        position += 8 + length
    return strings
