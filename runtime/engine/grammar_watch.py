"""Sees to it that a generation under a grammar ends well only if the grammar held, or if nobody asked for it."""

from collections.abc import Sequence
from dataclasses import replace

from parsers.grammar.lark import with_mark_after_stop
from parsers.tokens.vocabulary import token_ids
from runtime.engine.base import Abort, Engine, EngineRequest, Logprob, Prefill, Receiver
from runtime.errors import ApiError

_TOKENS_TO_THE_MARK = 2
"""A completion's grammar may take an end-of-sequence token of its own first."""
_GAVE_UP = (
    "the request's grammar could not be followed to the end: the attached engine's llguidance gave up. Simplify the "
    "grammar, or run without --engine-url, which gives llguidance higher limits"
)


def submit_watched(engine: Engine, request: EngineRequest, receiver: Receiver) -> Abort:
    if request.parameters.grammar is None:
        return engine.submit(request, receiver)
    if request.grammar_is_implied:
        return _GoesOnWithoutGrammar(engine, request, receiver).abort
    return _submit_checking_the_end(engine, request, receiver)


def _submit_checking_the_end(engine: Engine, request: EngineRequest, receiver: Receiver) -> Abort:
    if engine.guards_grammars or engine.grammar_backend != "llguidance" or not request.eos_tokens:
        return engine.submit(request, receiver)
    if request.parameters.max_tokens == 1:  # A warm-up. A grammar's first mask has been tried already.
        return engine.submit(request, receiver)
    room = engine.max_tokens - len(request.prompt)
    limit = request.parameters.max_tokens or room
    grammar = with_mark_after_stop(request.parameters.grammar or "", request.eos_tokens)
    max_tokens = min(limit + _TOKENS_TO_THE_MARK, room)
    parameters = replace(request.parameters, grammar=grammar, ignore_eos=True, max_tokens=max_tokens)
    return engine.submit(replace(request, parameters=parameters), _ChecksTheEnd(receiver, request, limit))


class _ChecksTheEnd:
    """Tells a real stop from the one with which stock SGLang ends a request whose matcher has given up.

    The request runs under `ignore_eos`, and its grammar asks for a mark after the end-of-sequence token. A matcher that
    gave up allows nothing but such tokens, so the mark never comes. The engine gets room for it beyond the request's
    own limit, which is kept here.
    """

    def __init__(self, receiver: Receiver, request: EngineRequest, limit: int) -> None:
        self._receiver = receiver
        self._eos_tokens = frozenset(request.eos_tokens)
        self._stop_tokens = self._eos_tokens.union(request.parameters.stop_tokens or ())
        self._tokens_left = limit
        self._stop: tuple[Sequence[int], Sequence[Logprob] | None] | None = None
        """The first stop token, which is held back until it is known to be real."""
        self._from_the_stop_on: list[int] = []
        self._has_ended = False
        self.on_prefill = receiver.on_prefill
        self.flush = receiver.flush
        self.on_failure = receiver.on_failure

    def on_tokens(self, tokens: Sequence[int], logprobs: Sequence[Logprob] | None = None) -> None:
        if self._stop or self._has_ended:
            self._look_for_mark(tokens)
            return
        allowed = tokens[: self._tokens_left]
        self._tokens_left -= len(allowed)
        if self._stop_tokens.isdisjoint(allowed):
            self._receiver.on_tokens(allowed, logprobs and logprobs[: len(allowed)])
            if not self._tokens_left:
                self._end()
            return
        at = next(index for index, token in enumerate(allowed) if token in self._stop_tokens)
        if at:
            self._receiver.on_tokens(tokens[:at], logprobs and logprobs[:at])
        self._stop = tokens[at : at + 1], logprobs and logprobs[at : at + 1]
        self._look_for_mark(tokens[at:])

    def on_finish(self, cut_off: bool) -> None:
        if cut_off:
            self._end()
        else:
            self._fail()

    def _look_for_mark(self, tokens: Sequence[int]) -> None:
        """A stop token of the client's own needs none."""
        self._from_the_stop_on += tokens
        if not self._eos_tokens.issuperset(self._from_the_stop_on):
            self._end()
        elif len(self._from_the_stop_on) > _TOKENS_TO_THE_MARK:
            self._fail()

    def _end(self) -> None:
        """As in SGLang itself, a stop token counts for more than the limit."""
        if not self._has_ended:
            self._has_ended = True
            if self._stop:
                self._receiver.on_tokens(*self._stop)
            self._receiver.on_finish(cut_off=self._stop is None)

    def _fail(self) -> None:
        if not self._has_ended:
            self._has_ended = True
            self._receiver.on_failure(ApiError(400, "engine_refused", _GAVE_UP))


class _GoesOnWithoutGrammar:
    """For a grammar that was not asked for. If the engine refuses it or gives up on it, the rest is written freely."""

    def __init__(self, engine: Engine, request: EngineRequest, receiver: Receiver) -> None:
        self._engine = engine
        self._request = request
        self._receiver = receiver
        self._written = token_ids()
        self._has_begun = False
        self._has_grammar = True
        self.flush = receiver.flush
        self.on_finish = receiver.on_finish
        self._abort: Abort | None = _submit_checking_the_end(engine, request, self)

    def abort(self) -> None:
        abort, self._abort = self._abort, None  # It refers back to this, and the cycle would keep the prompt.
        if abort:
            abort()

    def on_prefill(self, prefill: Prefill) -> None:
        if not self._has_begun:
            self._has_begun = True
            self._receiver.on_prefill(prefill)

    def on_tokens(self, tokens: Sequence[int], logprobs: Sequence[Logprob] | None = None) -> None:
        self._written.extend(tokens)
        self._receiver.on_tokens(tokens, logprobs)

    def on_failure(self, error: ApiError) -> None:
        if not (self._has_grammar and self._abort and "grammar" in str(error).lower()):
            self._receiver.on_failure(error)
            return
        self._has_grammar = False
        self.abort()
        request, parameters = self._request, self._request.parameters
        tokens_left = parameters.max_tokens and max(parameters.max_tokens - len(self._written), 1)
        parameters = replace(parameters, grammar=None, max_tokens=tokens_left)
        rest = replace(request, prompt=request.prompt + self._written, parameters=parameters)
        rest.scores_prompt = request.scores_prompt and not self._has_begun
        self._abort = self._engine.submit(rest, self)
