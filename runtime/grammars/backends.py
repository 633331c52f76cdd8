"""What differs between the engine's grammar libraries: the tasks that read a source, and that try a whole grammar."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import NamedTuple

from parsers.grammar.blocks import Block
from parsers.grammar.ebnf.outline import Outline
from parsers.grammar.ebnf.writer import control_spellings, to_ebnf
from parsers.grammar.readings import GrammarSource, Reading, read
from parsers.grammar.validation import UnenforceableError, fault_at_start
from parsers.tokens.vocabulary import Vocabulary
from runtime.grammars.workers import Workers
from runtime.grammars.xgrammar_library import load_ebnf_compiler

USE_LLGUIDANCE = "Start the engine with --grammar-backend llguidance"
# xgrammar's time to compile grows with the vocabulary. A trial has only this many tokens, to be far quicker than the
# engine will be.
_TRIAL_TOKENS = 16_000


class Trial(NamedTuple):
    fault: str
    text: str = ""
    """The grammar as the engine reads it, unless that is the Lark itself."""


class GrammarBackend(ABC):
    workers: Workers

    @abstractmethod
    def reading_task(self, source: GrammarSource) -> Callable[[], Reading]: ...

    @abstractmethod
    def trial_task(self, grammar: Block, lark: str) -> Callable[[], Trial]: ...


class Llguidance(GrammarBackend):
    def __init__(self, has_own_limits: bool) -> None:
        self.workers = Workers(_load_llguidance)
        self._has_own_limits = has_own_limits

    def reading_task(self, source: GrammarSource) -> Callable[[], Reading]:
        return functools.partial(read, source)

    def trial_task(self, grammar: Block, lark: str) -> Callable[[], Trial]:
        return functools.partial(_try_on_llguidance, lark, self._has_own_limits)


def _load_llguidance() -> None:
    read(GrammarSource("regex", b"."))


def _try_on_llguidance(lark: str, has_own_limits: bool) -> Trial:
    return Trial(fault_at_start(lark, has_own_limits))


class Xgrammar(GrammarBackend):
    """Only the workers load it."""

    def __init__(self, vocabulary: Vocabulary, stop_tokens: Collection[int]) -> None:
        every = max(vocabulary.size // _TRIAL_TOKENS, 1)
        sample = [
            vocabulary.spelling(token) if token % every == 0 or token in vocabulary.control_names else b""
            for token in range(vocabulary.size)
        ]
        self.workers = Workers(functools.partial(_load_xgrammar, sample, sorted(stop_tokens)))
        self._spellings = control_spellings(vocabulary)

    def reading_task(self, source: GrammarSource) -> Callable[[], Reading]:
        return functools.partial(_read_for_xgrammar, source, self._spellings)

    def trial_task(self, grammar: Block, lark: str) -> Callable[[], Trial]:
        return functools.partial(_try_on_xgrammar, Outline(grammar), self._spellings)


_loaded: dict[str, Callable[[str], object]] = {}
"""In the workers."""


def _load_xgrammar(tokens: list[bytes], stop_tokens: list[int]) -> None:
    _loaded["compile"] = load_ebnf_compiler(tokens, stop_tokens)
    _read_for_xgrammar(GrammarSource("regex", b"."), ())


def _read_for_xgrammar(source: GrammarSource, spellings: tuple[str, ...]) -> Reading:
    reading = read(source)
    block = reading.schema.block() if reading.schema else reading.custom
    try:
        if block:
            to_ebnf(Outline(block), spellings)
    except UnenforceableError as error:
        return Reading(fault=reading.fault or _beyond_xgrammar(str(error)), place=reading.place)
    return reading


def _try_on_xgrammar(outline: Outline, spellings: tuple[str, ...]) -> Trial:
    try:
        ebnf = to_ebnf(outline, spellings)
        _loaded["compile"](ebnf)
    except UnenforceableError as error:
        return Trial(_beyond_xgrammar(str(error)))
    except RuntimeError:
        return Trial(_beyond_xgrammar("it does not compile"))
    return Trial("", ebnf)


def _beyond_xgrammar(reason: str) -> str:
    return f"the engine runs xgrammar, which can't enforce this: {reason}. {USE_LLGUIDANCE}"
