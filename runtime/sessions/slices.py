"""Prefills a heavy tenant's long prompt a batch at a time, so that another tenant's work can come between.

The engine prefills a prompt to its end before it does anything else, which takes seconds for a whole session. Nobody
else gets a token meanwhile. So the prompt's beginning is sent first, in slices: each is a longer prefix, which finds
the last one in the cache. The dispatcher holds a slice back as it would a choice.

Once it has begun, a prompt goes before its tenant's other work. The line may admit nobody until it is prefilled, and
the engine may evict its slices.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from runtime.engine.base import Abort, Prefill
from runtime.errors import ApiError
from runtime.sessions.dispatch import Submission
from runtime.sessions.placement import Place
from runtime.sessions.prefixes import BLOCK_TOKENS

OnPrefilled = Callable[[Prefill | ApiError], None]


@dataclass(slots=True)
class Slices:
    place: Place
    send_prefix: Callable[[int, OnPrefilled], Abort]
    """Has the engine prefill so many of the prompt's first tokens, and calls back later."""
    send_rest: Callable[[int, float], None]
    """Is told how many tokens are left to prefill, and their precedence."""
    fail: Callable[[ApiError], None]
    _done_tokens: int = 0
    _has_begun: bool = False
    _submission: Submission | None = None
    _abort: Abort | None = None

    def start(self) -> None:
        # The cache's model also counts what a prompt before this one has yet to prefill.
        seen_tokens = self.place.seen_here // BLOCK_TOKENS * BLOCK_TOKENS
        self._done_tokens = min(self.place.ticket.expected_cached_tokens, seen_tokens)
        self._advance()

    def cancel(self) -> None:
        if self._abort:
            self._abort()
        self._leave_dispatcher()

    @property
    def _size(self) -> int:
        return self.place.rank.line.scheduling.batch_tokens

    def _advance(self, may_slice: bool = True) -> None:
        rank, ticket = self.place.rank, self.place.ticket
        tokens_left = len(ticket.prompt) - self._done_tokens
        if may_slice and tokens_left > self._size and rank.line.running_share(ticket.tenant) < 1:
            self._submission = Submission(ticket.tenant, self._size, self._send_slice, is_slice=True)
            rank.dispatcher.add(self._submission, math.inf)
        else:
            self.send_rest(tokens_left, math.inf if self._has_begun else ticket.precedence)

    def _send_slice(self) -> None:
        self._abort = self.send_prefix(self._done_tokens + self._size, self._on_prefilled)

    def _on_prefilled(self, outcome: Prefill | ApiError) -> None:
        self._leave_dispatcher()
        if isinstance(outcome, ApiError):
            self.fail(outcome)
            return
        # If the engine doesn't keep the slices, each would prefill all the earlier ones again.
        was_last_lost = self._has_begun and self._done_tokens - outcome.cached_tokens > self._size / 2
        self._done_tokens, self._has_begun = outcome.prompt_tokens, True
        self.place.note_slice(outcome)
        self._advance(may_slice=not was_last_lost)

    def _leave_dispatcher(self) -> None:
        if self._submission:
            self.place.rank.dispatcher.remove(self._submission)
        self._submission = self._abort = None
