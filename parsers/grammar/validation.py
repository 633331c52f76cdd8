"""Asks llguidance itself, so that a grammar is refused before it reaches the engine.

A server does so only in a worker process: see `readings`.
"""

import functools
import re

from llguidance import LLMatcher, LLParserLimits, LLTokenizer

from parsers.grammar.lark import has_custom_rules

# llguidance's defaults are too low for a thousand tools, or for an object with a thousand optional properties.
_LIMITS = LLParserLimits(
    max_items_in_row=20_000, step_max_items=500_000, initial_lexer_fuel=5_000_000, verbose_errors=False
)
# A caller's own recursive grammar may be ambiguous. Under the limits above, one mask could then take half a minute.
_LIMITS_WITH_CUSTOM_RULES = LLParserLimits(
    max_items_in_row=5_000, step_max_items=10_000, initial_lexer_fuel=5_000_000, verbose_errors=False
)
_TOKENS_BY_ID = re.compile(r": <\[[\d,-]++\]>$", re.MULTILINE)
_ANY_CONTROL_TOKEN = ": <[257]>"  # Of `_single_bytes`, which stands in for the model's vocabulary.


def parser_limits(lark: str) -> LLParserLimits:
    """For a whole request's grammar on the embedded engine. Each schema by itself is held to llguidance's defaults."""
    return _LIMITS_WITH_CUSTOM_RULES if has_custom_rules(lark) else _LIMITS


class GrammarError(Exception):
    """What the caller wrote is not valid. `path` leads to the fault in a schema."""

    def __init__(self, message: str, path: tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self.path = path


class UnenforceableError(GrammarError):
    """What the caller wrote may be valid, but a model can't be held to it."""


@functools.cache
def _single_bytes() -> LLTokenizer:
    return LLTokenizer("byte")


def fault_in(lark: str) -> str:
    """Empty if llguidance compiles the grammar. Otherwise its reason, in one line."""
    return _one_line(LLMatcher.validate_grammar(lark, _single_bytes()))


def fits_no_value(schema: bytes) -> bool:
    fault = fault_in(f"start: %json {schema.decode()}")
    return "Unsatisfiable" in fault or "regex is empty" in fault


def can_start(lark: str) -> bool:
    matcher = LLMatcher(_single_bytes(), lark, log_level=0, limits=parser_limits(lark))
    return any(matcher.compute_bitmask()) and not matcher.is_error()


def fault_at_start(lark: str, has_own_limits: bool) -> str:
    """Takes a whole request's grammar as far as its first mask, as a scheduler will. Empty if that goes well.

    An engine that was started on its own has llguidance's default limits, and not `parser_limits`.
    """
    limits = parser_limits(lark) if has_own_limits else LLParserLimits(verbose_errors=False)
    matcher = LLMatcher(_single_bytes(), _TOKENS_BY_ID.sub(_ANY_CONTROL_TOKEN, lark), log_level=0, limits=limits)
    matcher.compute_bitmask()
    return _one_line(matcher.get_error())


def _one_line(message: str) -> str:
    reason = message.partition("\n   1 |")[0].split("): ", 1)[-1].removeprefix("failed to compile JSON schema: ")
    return reason.rpartition("\nerror: ")[2].partition("\n")[0][:200]
