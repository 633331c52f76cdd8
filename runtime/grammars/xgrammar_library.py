"""xgrammar's compiler, called through its shared library.

xgrammar's Python package imports torch and transformers, which take seconds and 500 MB, and which a slim install lacks.
The library needs neither. Its interface is not a public one, but SGLang pins its version.
"""

import sys
from collections.abc import Callable
from typing import Any


def load_ebnf_compiler(tokens: list[bytes], stop_tokens: list[int]) -> Callable[[str], object]:
    """Call it once, in a process that has no use for torch. The compiler raises `RuntimeError` for a bad grammar."""
    sys.modules["torch"] = None  # type: ignore[assignment]  # Or tvm_ffi would import it, to convert tensors.
    import tvm_ffi.libinfo

    tvm_ffi.libinfo.load_lib_module("xgrammar", "xgrammar_bindings")

    def library_class(name: str) -> Any:
        return tvm_ffi.register_object(f"xgrammar.tvm_ffi_binding.{name}")(type(name, (tvm_ffi.Object,), {}))

    raw_bytes, vocabulary_size, adds_prefix_space = 0, None, False
    tokenizer = library_class("TokenizerInfo")(
        tokens, raw_bytes, vocabulary_size, stop_tokens or None, adds_prefix_space
    )
    threads, has_cache, cache_limit = 1, True, -1
    compiler = library_class("GrammarCompiler")(tokenizer, threads, has_cache, cache_limit)
    return lambda ebnf: compiler.compile_grammar_from_strings(ebnf, "root")
