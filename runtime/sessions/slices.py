"""Prefills a heavy tenant's long prompt a batch at a time, so that another tenant's work can come between.

The engine prefills a prompt to its end before it does anything else, which takes seconds for a whole session. Nobody
else gets a token meanwhile. So the prompt's beginning is sent first, in slices: each is a longer prefix, which finds
the last one in the cache. The dispatcher holds a slice back as it would a choice.
"""

import math
from collections.abc import Callable

from runtime.engine.base import Abort, Prefill
from runtime.sessions.dispatch import Submission
from runtime.sessions.placement import Place

SendPrefix = Callable[[int, Callable[[Prefill | None], None]], Abort]
"""Has the engine prefill so many of the prompt's first tokens, and calls back later: with None if it failed."""


class Slices:
    def __init__(self, place: Place, send_prefix: SendPrefix, send_rest: Callable[[int], None]) -> None:
        """`send_rest` is told how many tokens are left to prefill."""
        self._place = place
        self._send_prefix = send_prefix
        self._send_rest = send_rest
        self._done_tokens = place.ticket.expected_cached_tokens
        self._submission: Submission | None = None
        self._abort: Abort | None = None

    def advance(self) -> None:
        rank, ticket = self._place.rank, self._place.ticket
        size = rank.line.batch_tokens
        if self._tokens_left <= size or rank.line.running_share(ticket.tenant) == 1:
            self._send_rest(self._tokens_left)
            return
        self._submission = Submission(ticket.tenant, size, self._send_slice, is_slice=True)
        # It goes before its tenant's other work, because the line admits nobody until this prompt is prefilled.
        rank.dispatcher.add(self._submission, math.inf)

    def cancel(self) -> None:
        if self._abort:
            self._abort()
        self._leave_dispatcher()

    @property
    def _tokens_left(self) -> int:
        return len(self._place.ticket.prompt) - self._done_tokens

    def _send_slice(self) -> None:
        self._abort = self._send_prefix(self._done_tokens + self._place.rank.line.batch_tokens, self._on_prefilled)

    def _on_prefilled(self, prefill: Prefill | None) -> None:
        self._leave_dispatcher()
        if prefill is None:  # The request itself will meet the same fault, and report it.
            self._send_rest(self._tokens_left)
            return
        lost_tokens = self._done_tokens - prefill.cached_tokens if self._place.sliced_tokens else 0
        self._done_tokens = prefill.prompt_tokens
        self._place.note_slice(prefill)
        if lost_tokens > self._place.rank.line.batch_tokens / 2:  # Each further slice might start from nothing, too.
            self._send_rest(self._tokens_left)
        else:
            self.advance()

    def _leave_dispatcher(self) -> None:
        if self._submission:
            self._place.rank.dispatcher.remove(self._submission)
        self._submission = self._abort = None
