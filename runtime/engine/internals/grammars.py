"""SGLang's llguidance back end, with a bounded cache and with errors that end one request, not the scheduler.

Only a scheduler imports this module.
"""

from collections import OrderedDict
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from llguidance import LLMatcher
from sglang.srt.constrained.base_grammar_backend import InvalidGrammarObject, register_grammar_backend
from sglang.srt.constrained.llguidance_backend import GuidanceBackend, GuidanceGrammar
from sglang.srt.managers.schedule_batch import FINISH_ABORT

from parsers.grammar.validation import parser_limits
from runtime.engine.internals.hooks import wrap
from runtime.engine.internals.tiktoken_model import for_grammars

# A compiled grammar takes about a hundred times its text, and a little however short it is.
_CACHE_CHARACTERS = 1 << 20
_LEAST_CHARACTERS = 2048


def use_guarded_llguidance() -> None:
    register_grammar_backend("llguidance", _create_backend)
    wrap("managers.scheduler_components.output_streamer.SchedulerOutputStreamer.stream_output", _with_grammar_errors)


def _create_backend(server_args: Any, tokenizer: Any, vocab_size: int, eos_token_ids: Any) -> Any:
    return _Backend(for_grammars(tokenizer), n_vocab=vocab_size, eos_token_ids=eos_token_ids or None)


class _Backend(GuidanceBackend):  # type: ignore[misc]
    """Every rank sees the same requests in the same order, so their caches stay alike, as SGLang needs them to."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.cache: OrderedDict[tuple[str, str], Any] = OrderedDict()

    def get_cached_or_future_value(self, key: tuple[str, str], require_reasoning: bool) -> Any:
        if key in self.cache:
            self.cache.move_to_end(key)
        return super().get_cached_or_future_value(key, require_reasoning)

    def set_cache(self, key: tuple[str, str], value: Any) -> None:
        self.cache[key] = value
        size = sum(map(_characters, self.cache))
        while size > _CACHE_CHARACTERS and len(self.cache) > 1:
            oldest, _ = self.cache.popitem(last=False)
            size -= _characters(oldest)

    def dispatch_ebnf(self, lark: str) -> Any:
        matcher = LLMatcher(self.llguidance_tokenizer, lark, log_level=0, limits=parser_limits(lark))
        if matcher.is_error():
            return InvalidGrammarObject(_reason(matcher))
        return _Grammar(self.llguidance_tokenizer, "", ll_matcher=matcher)


class _Grammar(GuidanceGrammar):  # type: ignore[misc]
    """It never raises. After an error its mask allows only a stop token, which ends the request."""

    def _check_err(self) -> None:
        pass

    def copy(self) -> "_Grammar":
        return _Grammar(self.llguidance_tokenizer, "", ll_matcher=self.ll_matcher.deep_copy())


def _with_grammar_errors(stream: Callable[..., None], streamer: Any, requests: Any, *more: Any, **options: Any) -> None:
    """Or a request that its matcher gave up on would seem to have ended well."""
    for request in requests:
        grammar = request.grammar
        if type(grammar) is _Grammar and request.finished_reason and grammar.ll_matcher.is_error():
            reason = f"its grammar could not be followed to the end: {_reason(grammar.ll_matcher)}"
            request.finished_reason = FINISH_ABORT(reason, HTTPStatus.BAD_REQUEST)
    stream(streamer, requests, *more, **options)


def _characters(key: tuple[str, str]) -> int:
    return max(len(key[1]), _LEAST_CHARACTERS)


def _reason(matcher: LLMatcher) -> str:
    """The lines after the first would quote the grammar."""
    return matcher.get_error().partition("\n")[0][:300]
