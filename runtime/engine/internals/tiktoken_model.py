"""Gives SGLang the tokenizer of a checkpoint that ships only a `tiktoken.model`, as Kimi's do.

SGLang would run the checkpoint's own code for it, and llguidance can't read the tokenizer that this code makes.
"""

from collections.abc import Callable
from typing import Any

from runtime.engine.internals.hooks import wrap
from runtime.model_files import read_json, small_files_folder, tokenizer_json


def read_tiktoken_models() -> None:
    wrap("utils.hf_transformers.tokenizer.get_tokenizer", _get_tokenizer)


def for_grammars(tokenizer: Any) -> Any:
    """A vision model's tokenizer comes with its processor, and so from the checkpoint's code all the same."""
    from sglang.srt.runtime_context import get_model, get_serving
    from transformers import PreTrainedTokenizerFast

    if isinstance(tokenizer, PreTrainedTokenizerFast):
        return tokenizer
    converted = converted_tokenizer(get_serving().tokenizer_path, get_model().revision)
    return tokenizer if converted is None else converted


def converted_tokenizer(path: str, revision: str | None) -> Any:
    """None for a checkpoint that has a `tokenizer.json`, or no `tiktoken.model`."""
    from sglang.srt.utils.hf_transformers.common import attach_additional_stop_token_ids
    from tokenizers import Tokenizer
    from transformers import PreTrainedTokenizerFast

    folder = small_files_folder(path, revision)
    if (folder / "tokenizer.json").exists() or not (folder / "tiktoken.model").exists():
        return None
    config = read_json(folder / "tokenizer_config.json")
    roles = {role: config[role] for role in ("bos_token", "eos_token", "pad_token") if config.get(role)}
    backend = Tokenizer.from_buffer(tokenizer_json(folder, path))
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, **roles)  # type: ignore[no-untyped-call]
    attach_additional_stop_token_ids(tokenizer)
    return tokenizer


def _get_tokenizer(get_tokenizer: Callable[..., Any], path: str, *arguments: Any, **options: Any) -> Any:
    converted = converted_tokenizer(path, options.get("revision") or options.get("tokenizer_revision"))
    return get_tokenizer(path, *arguments, **options) if converted is None else converted
