"""Makes a request's grammar, from parts that have each passed through a worker process.

1. Workers read the request's schemas and grammars.
2. The format builds its grammar from those readings, in a thread of the server's, under a limit on CPU time.
3. A worker tries the whole as the scheduler will. Only what passes goes on to the engine.

The whole result is cached, so a session's later turns only look it up. So are the results of 1 and 3, for a request
that combines known parts anew. Both kinds are served by `if_known`, in the thread that renders the prompt. Any other
request goes through `prepare`, which does the same in one of the `lanes`.
"""

import asyncio
import contextlib
import functools
import hashlib
import re
import threading
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import orjson

from parsers.conversation import Conversation
from parsers.errors import InvalidRequestError
from parsers.format import Format
from parsers.grammar.blocks import Block
from parsers.grammar.contents import ToolNotes, check_constraints, clear_implied_strictness, sources_of, using
from parsers.grammar.lark import LarkWriter
from parsers.grammar.readings import GrammarSource, Reading
from parsers.interruption import InterruptedWorkError, interrupted_when
from parsers.lru import SizedLru
from parsers.plain import plain_grammar
from runtime import limits
from runtime.engine.base import Engine
from runtime.errors import client_left
from runtime.grammars.backends import USE_LLGUIDANCE, GrammarBackend, Llguidance, Trial, Xgrammar
from runtime.grammars.lanes import CompileLane
from runtime.grammars.workers import WorkerEndedError
from runtime.telemetry.logs import log

_CACHE_BYTES = 32 << 20
# A known request may take about as long as its prompt takes to render. One that needs more goes into a lane.
_KNOWN_SECONDS = 0.02
_KNOWN_SECONDS_PER_TOOL = 0.0005
_KNOWN_SECONDS_PER_BYTE = 1e-6
_QUICK_SECONDS = 0.5
_LIGHT_BYTES = 8192
_HAS_PATTERN = re.compile(rb'"pattern":"|"patternProperties":')


@dataclass(frozen=True)
class Demand:
    conversation: Conversation
    owner: str
    has_left: Callable[[], bool]
    may_imply: bool = True
    """Whether tools that are strict if possible may be made so."""
    is_plain: bool = False
    """Whether it is a completion with no chat format, of which only the output format or text format counts."""


@dataclass(frozen=True)
class Grammar:
    text: str | None = None
    """As the engine reads it. None if nothing is constrained."""
    is_implied: bool = False
    """Whether it is there only for tools that are strict if possible, so that the request could do without it."""


class _Result(NamedTuple):
    grammar: Grammar
    notes: ToolNotes


class _NeedsMoreError(Exception):
    """The request needs a worker, or more time, than it has where it is."""


class GrammarCompiler:
    def __init__(self, model_format: Format, engine: Engine) -> None:
        self._format = model_format
        self._engine = engine
        self._libraries: dict[str, _Library] = {}
        self._lock = threading.Lock()
        self._quick = CompileLane(_QUICK_SECONDS, _QUICK_SECONDS, places=8, places_of_a_key=2)
        self._slow = CompileLane(
            limits.MAX_GRAMMAR_SECONDS, limits.MAX_REQUEST_GRAMMAR_SECONDS, places=4, places_of_a_key=1
        )

    async def load(self) -> None:
        """Starts the workers' parent, so that no request waits for its imports."""

        def load_library() -> None:
            if library := self._library():
                library.backend.workers.wait_until_loaded()

        await asyncio.to_thread(load_library)

    def if_known(self, demand: Demand) -> Grammar | None:
        """It blocks, but not for long. Like `prepare`, it notes on the conversation's tools what is enforced."""
        try:
            return self._compile(demand, lane=None)
        except _NeedsMoreError:
            return None

    async def prepare(self, demand: Demand) -> Grammar:
        try:
            with contextlib.suppress(_NeedsMoreError):
                return await self._quick.run(demand.owner, functools.partial(self._compile, demand, self._quick))
            return await self._slow.run(demand.owner, functools.partial(self._compile, demand, self._slow))
        except InterruptedWorkError:
            raise client_left() from None

    def _compile(self, demand: Demand, lane: CompileLane | None) -> Grammar:
        conversation, library = demand.conversation, self._library()
        clear_implied_strictness(conversation)
        if library is None:
            if conversation.is_constrained:
                reason = f"the engine's grammar back end is {self._engine.grammar_backend}"
                raise InvalidRequestError(f"This request needs a grammar, and {reason}. {USE_LLGUIDANCE}.")
            return Grammar()
        key = self._key_of(demand)
        if key and (known := library.results.get(key)):
            known.notes.put_on(conversation)
            return known.grammar
        with interrupted_when(demand.has_left):
            grammar = _Attempt(demand, self._format, library, lane, is_last=lane is self._slow).run()
        if key:
            notes = ToolNotes.of(conversation)
            library.results.put(key, _Result(grammar, notes), len(grammar.text or "") + notes.size)
        return grammar

    def _key_of(self, demand: Demand) -> bytes | None:
        """A digest of all that the grammar may depend on. It names what it leaves out, so a new field is in it."""
        conversation = demand.conversation
        settings = replace(conversation, messages=[], documents=(), prefill=None, date=None)
        context = None if demand.is_plain else self._format.grammar_context(conversation)
        try:
            text = orjson.dumps([settings, conversation.prefill is None, context, demand.may_imply, demand.is_plain])
        except orjson.JSONEncodeError:  # A schema is nested too deeply, or has an outsize number.
            return None
        return hashlib.blake2b(text).digest()

    def _library(self) -> "_Library | None":
        """An attached engine may come back with another back end."""
        name = self._engine.grammar_backend
        with self._lock:
            if name == "llguidance" and name not in self._libraries:
                self._libraries[name] = _Library(Llguidance(self._engine.guards_grammars))
            if name == "xgrammar" and name not in self._libraries:
                log.warning("The engine runs xgrammar, which can enforce less. %s", USE_LLGUIDANCE)
                self._libraries[name] = _Library(Xgrammar(self._format.vocabulary, self._format.files.eos_tokens))
            return self._libraries.get(name)


class _Library:
    """A back end, with what its workers have found."""

    def __init__(self, backend: GrammarBackend) -> None:
        self.backend = backend
        self.readings: SizedLru[GrammarSource, Reading] = SizedLru(_CACHE_BYTES)
        self.trials: SizedLru[bytes, Trial] = SizedLru(_CACHE_BYTES)
        self.results: SizedLru[bytes, _Result] = SizedLru(_CACHE_BYTES)


class _Attempt:
    """At one request's grammar, in a lane or, with none, from the caches alone."""

    def __init__(
        self, demand: Demand, model: Format, library: _Library, lane: CompileLane | None, is_last: bool
    ) -> None:
        self._demand = demand
        self._format = model
        self._conversation = demand.conversation
        self._library = library
        self._backend = library.backend
        self._lane = lane
        self._is_last = is_last

    def run(self) -> Grammar:
        asked, unasked = sources_of(self._conversation)
        is_asked_for = self._conversation.is_constrained
        if is_asked_for and self._conversation.tool_choice.mode != "required":
            unasked = list(filter(_is_light, unasked))  # If the matcher gave up on one, the request would fail.
        elif not (is_asked_for or self._demand.may_imply):
            unasked = []
        readings = self._read(asked + unasked)
        if unasked:
            with contextlib.suppress(InvalidRequestError):  # Nothing is refused for what was not asked for.
                text = self._write(readings)
                return Grammar(text, is_implied=text is not None and not is_asked_for)
        return Grammar(self._write({source: readings[source] for source in asked}))

    def _read(self, sources: list[GrammarSource]) -> dict[GrammarSource, Reading]:
        cache = self._library.readings
        readings = {source: reading for source in sources if (reading := cache.get(source))}
        unread = [source for source in sources if source not in readings]
        if not unread:
            return readings
        with contextlib.closing(self._read_in_worker(unread)) as results:
            for source, reading in zip(unread, results, strict=False):
                readings[source] = reading
                cache.put(source, reading, len(source.text) + 10 * reading.size)  # Parsed JSON is that much larger.
        reason = f"the request's schemas and grammars take over {limits.MAX_REQUEST_GRAMMAR_SECONDS} s to read"
        return dict.fromkeys(unread, Reading(fault=reason)) | readings

    def _read_in_worker(self, sources: list[GrammarSource]) -> Generator[Reading, None, None]:
        """It stops early when the request's time is up, or after a source that ends the worker."""
        lane = self._needed_lane()
        results = self._backend.workers.run(list(map(self._backend.reading_task, sources)), lane.seconds_each)
        try:
            with contextlib.closing(results):
                for count, (reading, seconds) in enumerate(results, start=1):
                    yield reading
                    if seconds > lane.seconds_in_all and count < len(sources):
                        self._leave_unless_last()
                        return
        except WorkerEndedError:
            self._leave_unless_last()
            yield Reading(fault=_overrun())

    def _write(self, readings: dict[GrammarSource, Reading]) -> str | None:
        with using(readings), self._time_limit(readings):
            check_constraints(self._conversation)
            grammar = self._build()
            if grammar is None:
                return None
            lark = LarkWriter().write(grammar)
            key = hashlib.blake2b(lark.encode()).digest()
            trial = self._library.trials.get(key)
            if trial is None:
                trial = self._try_in_worker(grammar, lark)
                self._library.trials.put(key, trial, len(trial.text))
        if trial.fault:
            raise InvalidRequestError(f"The request's grammar can't be used: {trial.fault}.", code="grammar_refused")
        return trial.text or lark

    def _build(self) -> Block | None:
        shape = self._conversation.text_format or self._conversation.output_format
        if self._demand.is_plain and shape:
            return plain_grammar(shape, self._format.files.eos_tokens)
        return self._format.grammar(self._conversation)

    def _try_in_worker(self, grammar: Block, lark: str) -> Trial:
        lane = self._needed_lane()
        task = self._backend.trial_task(grammar, lark)
        try:
            with interrupted_when(self._demand.has_left):
                [(trial, _)] = self._backend.workers.run([task], lane.seconds_each)
        except WorkerEndedError:
            self._leave_unless_last()
            return Trial(_overrun())
        return trial

    @contextlib.contextmanager
    def _time_limit(self, readings: dict[GrammarSource, Reading]) -> Iterator[None]:
        """A syntax that spells each argument on its own may make much of a small schema."""
        if self._lane:
            seconds = self._lane.seconds_each
        else:
            seconds = _KNOWN_SECONDS + _KNOWN_SECONDS_PER_TOOL * len(self._conversation.callable_tools)
            seconds += _KNOWN_SECONDS_PER_BYTE * sum(len(source.text) for source in readings)
        earliest, deadline = time.monotonic() + seconds, time.thread_time() + seconds

        def must_stop() -> bool:
            is_late = time.monotonic() > earliest and time.thread_time() > deadline  # The first clock is the cheaper.
            return is_late or self._demand.has_left()

        try:
            with interrupted_when(must_stop):
                yield
        except InterruptedWorkError:
            if self._demand.has_left():
                raise
            self._leave_unless_last()
            reason = f"The request's schemas take over {seconds:g} s to write in this model's syntax."
            raise InvalidRequestError(reason, "tools") from None

    def _needed_lane(self) -> CompileLane:
        if self._lane is None:
            raise _NeedsMoreError
        return self._lane

    def _leave_unless_last(self) -> None:
        if not self._is_last:
            raise _NeedsMoreError


def _is_light(source: GrammarSource) -> bool:
    """Whether it is far from all that llguidance gives up on: hard patterns, and hundreds of optional properties."""
    return len(source.text) <= _LIGHT_BYTES and not _HAS_PATTERN.search(source.text)


def _overrun() -> str:
    allowed = f"{limits.MAX_GRAMMAR_SECONDS} s or {limits.MAX_GRAMMAR_MEMORY_BYTES >> 20} MiB"
    return f"it crashes the grammar library, or takes over {allowed} to compile"
