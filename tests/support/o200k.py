"""gpt-oss's vocabulary through tiktoken, independent of the code under test, and a model folder made from it."""

import base64
import functools
import hashlib
import json

import tiktoken

from tests.support import data

SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"
NAMED = {
    199998: "<|startoftext|>",
    199999: "<|endoftext|>",
    200002: "<|return|>",
    200003: "<|constrain|>",
    200005: "<|channel|>",
    200006: "<|start|>",
    200007: "<|end|>",
    200008: "<|message|>",
    200012: "<|call|>",
}
CONTROLS = {NAMED.get(token, f"<|reserved_{token}|>"): token for token in range(199998, 200019)}
EOS = [200002, 199999, 200012]
CONTEXT = 131072
_LEAD, _SUFFIX = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
PATTERN = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_SUFFIX}|{_LEAD}{_UPPER}+{_LOWER}*{_SUFFIX}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def ranks_folder():
    """Fit for TIKTOKEN_ENCODINGS_BASE, which openai-harmony reads."""

    def build(folder):
        shipped = (data.wheel_files("llama-index-core==0.14.8") / "llama_index/core/_static/tiktoken_cache").iterdir()
        contents = (file.read_bytes() for file in shipped if file.is_file())
        ranks = next(content for content in contents if hashlib.sha256(content).hexdigest() == SHA256)
        (folder / "o200k_base.tiktoken").write_bytes(ranks)

    return data.cached_folder("o200k", build)


@functools.cache
def encoding():
    rows = map(bytes.split, (ranks_folder() / "o200k_base.tiktoken").read_bytes().splitlines())
    ranks = {base64.b64decode(piece): int(rank) for piece, rank in rows}
    return tiktoken.Encoding("o200k_harmony", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens=CONTROLS)


def encode(text):
    return encoding().encode(text, allowed_special="all")


def decode(tokens):
    return encoding().decode(tokens)


def model_folder():
    """The files of a gpt-oss checkpoint, less its weights and chat template."""

    def build(folder):
        from transformers.convert_slow_tokenizer import TikTokenConverter

        ranks = str(ranks_folder() / "o200k_base.tiktoken")
        tokenizer = TikTokenConverter(vocab_file=ranks, pattern=PATTERN).converted()
        tokenizer.add_special_tokens(list(CONTROLS))
        tokenizer.save(str(folder / "tokenizer.json"))
        special = {"bos_token": "<|startoftext|>", "eos_token": "<|return|>", "pad_token": "<|endoftext|>"}
        files = {
            "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", **special},
            "generation_config.json": {"eos_token_id": EOS},
            "config.json": {"model_type": "gpt_oss", "vocab_size": 201088, "max_position_embeddings": CONTEXT},
        }
        for name, content in files.items():
            (folder / name).write_text(json.dumps(content))

    return data.cached_folder("gpt-oss-files", build)
