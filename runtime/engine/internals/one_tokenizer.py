"""Has each of SGLang's processes load the tokenizer once. A scheduler would read gpt-oss's eight times.

Its model worker and the scheduler itself each load one. When transformers returns its generic class, SGLang loads it
twice more, in the hope of a class of the model's own, and a last time to undo what such a class may have changed.
"""

from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

from runtime.engine.internals.hooks import wrap
from runtime.model_files import read_json, small_files_folder

_GENERIC_CLASSES = "PreTrainedTokenizerFast", "TokenizersBackend"
_in_use: WeakValueDictionary[str, Any] = WeakValueDictionary()


def load_the_tokenizer_once() -> None:
    wrap("utils.hf_transformers.tokenizer._auto_tokenizer_from_pretrained", _shared)
    wrap("utils.hf_transformers.tokenizer._resolve_tokenizers_backend", _resolve_unless_generic)
    wrap("utils.hf_transformers.tokenizer._fix_v5_tokenizer_components", _fix_unless_generic)
    wrap("utils.hf_transformers.tokenizer.get_tokenizer", _shared)
    wrap("utils.hf_transformers.processor.get_processor", _shared)


def _shared(load: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """One caller leaves out an option that another gives as `auto`, which is its default."""
    given = sorted((name, value) for name, value in options.items() if value != "auto")
    key = repr((load.__name__, arguments, given))
    loaded = _in_use.get(key)
    if loaded is None:
        loaded = _in_use[key] = load(*arguments, **options)
    return loaded


def _resolve_unless_generic(resolve: Callable[..., Any], path: str, *arguments: Any, **options: Any) -> Any:
    from sglang.srt.utils.hf_transformers.tokenizer import _auto_tokenizer_from_pretrained

    folder = small_files_folder(str(path), options.get("revision") or options.get("tokenizer_revision"))
    is_generic = read_json(folder / "tokenizer_config.json").get("tokenizer_class") in _GENERIC_CLASSES
    return (_auto_tokenizer_from_pretrained if is_generic else resolve)(path, *arguments, **options)


def _fix_unless_generic(fix: Callable[..., None], tokenizer: Any, *arguments: Any) -> None:
    if type(tokenizer).__name__ not in _GENERIC_CLASSES:
        fix(tokenizer, *arguments)
