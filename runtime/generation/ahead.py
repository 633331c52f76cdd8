"""`--prefill-ahead`: after a final answer, prefills the history as the next turn will render it.

That turn drops the reasoning of this one, so all that came after the first reasoning has to be prefilled again. Here it
is done while the user reads. It gives way to real requests: a rank takes one slice at a time, and only while none of
them is waiting for its own prefill. So a real request waits for one slice at most. Nor does it take room in the
cache that a session needs.
"""

import asyncio
import contextlib
from collections import defaultdict, deque
from dataclasses import dataclass, field, replace
from time import monotonic

from parsers.conversation import Assistant, Conversation, User
from parsers.errors import InvalidRequestError
from parsers.format import Format
from parsers.tokens.vocabulary import TokenIds
from runtime.engine.base import Engine, EngineRequest, Prefill
from runtime.errors import ApiError
from runtime.generation.caller import Caller
from runtime.generation.prefill_only import prefill_prefix
from runtime.generation.workers import in_worker
from runtime.sessions.placement import Place, Placement
from runtime.sessions.prefixes import BLOCK_TOKENS, PromptChecksums
from runtime.telemetry.logs import log
from runtime.telemetry.metrics import Metrics

_SLICE_TOKENS = 2048
_MOST_WAITING = 64
"""For each rank. The oldest go first, as their users are the likeliest to have sent the next turn already."""
_PATIENCE_SECONDS = 60
_BUSY_PAUSE_SECONDS = 0.05


@dataclass(slots=True)
class FinishedTurn:
    conversation: Conversation
    reply: Assistant
    request: EngineRequest
    place: Place
    finished_at: float = field(default_factory=monotonic)


class PrefillAhead:
    def __init__(self, model_format: Format, engine: Engine, metrics: Metrics, placement: Placement) -> None:
        self._format = model_format
        self._engine = engine
        self._metrics = metrics
        self._placement = placement
        self._waiting: dict[int, deque[FinishedTurn]] = defaultdict(lambda: deque(maxlen=_MOST_WAITING))
        self._workers: dict[int, asyncio.Task[None]] = {}

    def add(self, turn: FinishedTurn) -> None:
        if turn.place.pause is None:  # Other choices are still running, and the client may go on from any.
            return
        rank_number = turn.place.rank.number
        self._waiting[rank_number].append(turn)
        if rank_number not in self._workers or self._workers[rank_number].done():
            self._workers[rank_number] = asyncio.create_task(self._work_through(self._waiting[rank_number]))

    async def _work_through(self, waiting: deque[FinishedTurn]) -> None:
        while waiting:
            try:
                # A template may refuse the next turn. Its own request will say so.
                with contextlib.suppress(InvalidRequestError):
                    await self._prefill(waiting.popleft())
            except Exception:
                log.exception("A prefill ahead failed unexpectedly")

    async def _prefill(self, turn: FinishedTurn) -> None:
        rank = turn.place.rank
        caller = Caller(request_bytes=len(turn.request.prompt) * turn.request.prompt.itemsize)
        history = await in_worker(caller, lambda: self._next_history(turn))
        if len(history) >= self._engine.max_tokens:
            return
        checksums = PromptChecksums(history, turn.request.cache_scope)
        while True:
            while rank.prefilling and not _is_stale(turn):  # noqa: ASYNC110
                await asyncio.sleep(_BUSY_PAUSE_SECONDS)
            done = rank.seen.longest(checksums)  # The next turn may have come meanwhile.
            if len(history) - done < BLOCK_TOKENS or _is_stale(turn) or not self._engine.ready:
                return
            if not rank.line.has_spare_room_for(_SLICE_TOKENS):
                return
            prompt = history[: done + _SLICE_TOKENS]
            prefill = await self._submit(prompt, turn)
            if prefill is None:
                return
            self._metrics.prefilled_ahead += prefill.prompt_tokens - prefill.cached_tokens
            self._placement.note_prefill_ahead(turn.place, PromptChecksums(prompt, turn.request.cache_scope))

    def _next_history(self, turn: FinishedTurn) -> TokenIds:
        """All that the next prompt has before the user's words: what two prompts with different words share."""

        def render(words: str) -> TokenIds:
            messages = [*turn.conversation.messages, turn.reply, User([words])]
            return self._format.render(replace(turn.conversation, messages=messages))

        one, other = render("a"), render("b")
        shared = min(len(one), len(other))
        while one[:shared] != other[:shared]:
            shared -= 1
        return one[:shared]

    async def _submit(self, prompt: TokenIds, turn: FinishedTurn) -> Prefill | None:
        """None if the engine refused or failed."""
        request = replace(turn.request, prompt=prompt, dp_rank=turn.place.dp_rank)
        prefilled: asyncio.Future[Prefill | ApiError] = asyncio.get_running_loop().create_future()
        abort = prefill_prefix(self._engine, request, prefilled.set_result)
        try:
            outcome = await asyncio.shield(prefilled)
        except asyncio.CancelledError:
            abort()
            raise
        return None if isinstance(outcome, ApiError) else outcome


def _is_stale(turn: FinishedTurn) -> bool:
    return monotonic() - turn.finished_at > _PATIENCE_SECONDS
