"""Descant's placement of sessions, before a simulated engine and its users, in simulated time.

The engine is SGLang in outline: it prefills in order of arrival and before it decodes, and evicts by last use. It
shares no code with Descant's model of its cache.
"""

import functools
import heapq
import itertools
import random
import statistics
from collections import OrderedDict, deque
from dataclasses import dataclass, field

from parsers.tokens.vocabulary import token_ids
from runtime.engine.base import EngineRequest, Prefill
from runtime.engine.parameters import SamplingParameters
from runtime.engine.scheduling import Scheduling
from runtime.sessions.dispatch import Submission
from runtime.sessions.placement import Placement
from runtime.sessions.slices import Slices
from runtime.telemetry.metrics import Metrics
from runtime.tenants.tenant import Tenant
from tests.support import session_shapes
from tests.support.paper_gpu import GPT_OSS_120B

CACHE_TOKENS = 1_700_000
LONGEST_WAIT = 480
_CHUNK_TOKENS = 8192
_PASSES_AT_ONCE = 16
ANYONE = Tenant()


class SimulatedClock:
    def __init__(self):
        self._now = 0.0
        self._timers = []
        self._order = itertools.count()

    def time(self):
        return self._now

    def call_later(self, delay, callback):
        heapq.heappush(self._timers, (self._now + delay, next(self._order), callback))

    def run_for(self, seconds):
        end = self._now + seconds
        while self._timers and self._timers[0][0] <= end:
            self._now, _, callback = heapq.heappop(self._timers)
            callback()
        self._now = end


@dataclass(frozen=True)
class Piece:
    """A message. Its tokens are all one number, which no other piece has."""

    length: int
    number: int = field(default_factory=itertools.count(1).__next__)


@dataclass(eq=False)
class Call:
    pieces: list[Piece]
    reply: Piece
    ends_in_call: bool
    on_end: object
    sent_at: float
    submission: Submission
    admitted_at: float | None = None
    ended_at: float | None = None
    refusal: Exception | None = None
    place: object = None
    cached: int = 0
    computed: int = 0
    decoded: int = 0
    slice_end: int = 0
    on_slice: object = None
    """While a slice of the prompt is in the engine."""

    @property
    def prompt_tokens(self):
        return sum(piece.length for piece in self.pieces)

    @property
    def wait(self):
        return self.admitted_at - self.sent_at


class _EngineRank:
    def __init__(self, pod, capacity):
        self._pod, self.capacity = pod, capacity
        self._cache = OrderedDict()
        """A path of pieces, by its hash, with the length of its last piece."""
        self._queue, self._decoding, self._is_busy = deque(), [], False

    def submit(self, call):
        self._queue.append(call)
        if not self._is_busy:
            self._next_pass()

    def submit_slice(self, call, end, on_prefilled):
        call.slice_end, call.on_slice = end, on_prefilled
        self.submit(call)

    def flush(self):
        self._cache.clear()

    def _next_pass(self):
        gpu, self._is_busy = self._pod.gpu, True
        call = self._queue[0] if self._queue else None
        if call and (call.computed or self._begin(call)):
            end = call.slice_end if call.on_slice else call.prompt_tokens
            new = min(max(end - call.cached - call.computed, 0), _CHUNK_TOKENS)
            self._pod.clock.call_later(gpu.prefill([(call.cached + call.computed, new)]), lambda: self._prefilled(new))
        elif self._decoding:
            passes = min(_PASSES_AT_ONCE, *(each.reply.length - each.decoded for each in self._decoding))
            seconds = gpu.decode(len(self._decoding), sum(each.prompt_tokens for each in self._decoding))
            self._pod.clock.call_later(passes * seconds, lambda: self._decoded(passes))
        else:
            self._is_busy = False

    def _begin(self, call):
        """Whether the prompt has room beside those that run."""
        in_use = dict(node for each in [call, *self._decoding] for node in _path([*each.pieces, each.reply]))
        if self._decoding and sum(in_use.values()) > self.capacity:
            return False
        hits = itertools.takewhile(lambda node: node[0] in self._cache, _path(call.pieces))
        call.cached = min(sum(length for _, length in hits), call.prompt_tokens - 1)
        self._touch(call)
        excess = sum(self._cache.values()) - self.capacity
        for key in list(self._cache):
            if excess <= 0:
                break
            if key not in in_use:
                excess -= self._cache.pop(key)
        return True

    def _touch(self, call):
        for key, length in reversed(_path([*call.pieces, call.reply])):
            self._cache[key] = length
            self._cache.move_to_end(key)

    def _prefilled(self, tokens):
        call = self._queue[0]
        call.computed += tokens
        reached, cached = call.cached + call.computed, call.cached + call.place.sliced_tokens
        if call.on_slice and reached >= call.slice_end:
            self._queue.popleft()
            on_slice, call.on_slice = call.on_slice, None
            on_slice(Prefill(call.slice_end, min(cached, call.slice_end)))
        elif reached == call.prompt_tokens:
            self._decoding.append(self._queue.popleft())
            self._pod.placement.note_prefill(call.place, Prefill(call.prompt_tokens, cached))
            call.place.rank.dispatcher.note_prefill(call.submission)
        self._next_pass()

    def _decoded(self, passes):
        for call in list(self._decoding):
            call.decoded += passes
            if call.decoded == call.reply.length:
                self._decoding.remove(call)
                self._touch(call)
                self._pod.end(call)
        self._next_pass()


def _path(pieces):
    keys = itertools.accumulate((piece.number for piece in pieces), lambda key, number: hash((key, number)))
    return [(key, piece.length) for key, piece in zip(keys, pieces, strict=True)]


class Pod:
    ready = True

    def __init__(
        self, cache_tokens=CACHE_TOKENS, longest_wait=LONGEST_WAIT, dp_ranks=1, gpu=GPT_OSS_120B, is_shared=False
    ):
        self.scheduling, self.dp_ranks, self.gpu = Scheduling(cache_tokens), dp_ranks, gpu
        self.clock, self.metrics = SimulatedClock(), Metrics()
        self.placement = Placement(self, self.metrics, self.clock, longest_wait, is_shared)
        self.ranks = [_EngineRank(self, cache_tokens) for _ in range(dp_ranks)]
        self.system = Piece(session_shapes.SHARED_TOKENS)
        self.calls = []

    def send(
        self,
        pieces,
        output=100,
        ends_in_call=True,
        history_tokens=0,
        priority=None,
        tenant=ANYONE,
        on_end=lambda call: None,
    ):
        call = Call(list(pieces), Piece(output), ends_in_call, on_end, self.clock.time(), Submission(tenant, 0, None))
        self.calls.append(call)
        prompt = token_ids(())
        for piece in pieces:
            prompt += token_ids([piece.number]) * piece.length
        call.place = self.placement.place(
            tenant, EngineRequest(prompt, SamplingParameters(), priority=priority), history_tokens
        )

        engine = self.ranks[call.place.rank.number]

        def on_admitted():
            call.admitted_at = self.clock.time()
            call.place.rank.running += 1
            Slices(call.place, functools.partial(engine.submit_slice, call), send_rest, on_refused).start()

        def send_rest(prefill_tokens, precedence):
            call.submission = Submission(tenant, prefill_tokens, functools.partial(engine.submit, call))
            call.place.rank.dispatcher.add(call.submission, precedence)

        def on_refused(error):
            call.refusal = error
            self.end(call)

        self.placement.enter(call.place, on_admitted, on_refused)
        return call

    def end(self, call):
        call.ended_at = self.clock.time()
        call.place.rank.running -= call.admitted_at is not None
        call.place.rank.dispatcher.remove(call.submission)
        self.placement.leave(call.place, call.decoded, call.ends_in_call)
        call.place.ticket.prompt = None  # Or a long run would keep gigabytes of tokens.
        self.clock.call_later(0, lambda: call.on_end(call))

    def add_users(self, count, seed=0, tenant=ANYONE):
        for number in range(count):
            _User(self, tenant, random.Random(f"{seed} {number}"))

    def figures(self, seconds, warm_up=480):
        """Steps a minute, and the median and the longest step. One that hasn't ended counts with its time so far."""
        self.clock.run_for(warm_up)
        since = self.clock.time()
        self.clock.run_for(seconds)
        calls = [call for call in self.calls if call.ended_at is None or call.ended_at > since]
        lengths = [(call.ended_at or self.clock.time()) - call.sent_at for call in calls]
        served = sum(bool(call.ended_at and not call.refusal) for call in calls)
        return served / seconds * 60, statistics.median(lengths), max(lengths)


class _User:
    """Runs one session after another. As on harmony, a new turn has the last one's calls without their reasoning."""

    def __init__(self, pod, tenant, rng):
        self._pod, self._tenant, self._rng = pod, tenant, rng
        self._begin(session_shapes.draw_session_under_way(rng), rng.random() * session_shapes.LONGEST_PAUSE)

    def _begin(self, steps, delay):
        self._steps, self._earlier_turns, self._turn = deque(steps), [self._pod.system], []
        self._pod.clock.call_later(delay, self._send_next)

    def _send_next(self):
        history = sum(piece.length for piece in self._earlier_turns + self._turn)
        self._history_tokens = 0 if history == self._pod.system.length else history
        self._turn.append(Piece(self._steps[0].added + 8))
        self._send()

    def _send(self):
        step = self._steps[0]
        pieces = self._earlier_turns + self._turn
        self._pod.send(
            pieces, step.output, not step.ends_turn, self._history_tokens, None, self._tenant, on_end=self._on_end
        )

    def _on_end(self, call):
        if call.refusal:
            self._pod.clock.call_later(call.refusal.retry_after, self._send)
            return
        self._turn.append(call.reply)
        if self._steps.popleft().ends_turn:
            question, *rest = self._turn
            self._earlier_turns += [question, *(Piece(piece.length) for piece in rest)]
            self._turn = []
        if self._steps:
            self._pod.clock.call_later(self._steps[0].pause, self._send_next)
        else:
            self._begin(session_shapes.draw_session(self._rng), session_shapes.SECONDS_BETWEEN_SESSIONS)
