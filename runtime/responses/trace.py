"""The `response.trace.*` events: the tokens that each of a response's generations read and wrote.

Only a response that asks for them has a `Trace`. It wraps that response's parsers, so no other one pays for it.
"""

from collections.abc import Sequence
from time import monotonic

from parsers.conversation import Json
from parsers.events import Event
from parsers.format import Parser
from parsers.tokens.vocabulary import Vocabulary
from runtime.generation.pieces import Speller, spelled_out
from runtime.generation.plan import Plan
from runtime.generation.workers import in_worker
from runtime.responses.events import Events


class Trace:
    def __init__(self, events: Events, vocabulary: Vocabulary) -> None:
        self._events = events
        self._vocabulary = vocabulary
        self._has_parser = False

    async def begin_generation(self, plan: Plan) -> None:
        """Call it just before the plan is submitted, since the tokens' times count from here."""
        prompt = await in_worker(plan.caller, lambda: spelled_out(plan.prompts[0].prompt, self._vocabulary))
        self._events.emit("response.trace.prompt", **prompt)
        self._events.flush()
        self._has_parser = False
        plan.wrap_parsers(self._traced)

    def _traced(self, parser: Parser) -> Parser:
        """A generation gets a second parser only if its first try was empty."""
        if self._has_parser:
            self._events.emit("response.trace.repair", kind="empty_turn")
        self._has_parser = True
        return _TracedParser(parser, self._events, self._vocabulary)

    def note_prefill(self, cached_tokens: int) -> None:
        self._events.emit("response.trace.prefill", cached_tokens=cached_tokens)
        self._events.flush()


class _TracedParser(Parser):
    def __init__(self, parser: Parser, events: Events, vocabulary: Vocabulary) -> None:
        self.repairs = parser.repairs
        self._parser = parser
        self._events = events
        self._speller = Speller(vocabulary)
        self._began = monotonic()
        self._reported_repair_count = 0

    def feed(self, token: int) -> Sequence[Event]:
        parsed = self._parser.feed(token)
        self._events.emit("response.trace.token", **self._describe(token))
        return self._pass_on(parsed)

    def finish(self, cut_off: bool) -> Sequence[Event]:
        return self._pass_on(self._parser.finish(cut_off))

    def transcript(self) -> Sequence[int] | None:
        return self._parser.transcript()

    def _describe(self, token: int) -> Json:
        return {
            "id": token,
            "piece": self._speller.piece(token),
            "control": self._speller.is_control(token),
            "channel": self._parser.channel,
            "elapsed_ms": round((monotonic() - self._began) * 1000, 1),
        }

    def _pass_on(self, parsed: Sequence[Event]) -> Sequence[Event]:
        self.channel = self._parser.channel
        self.in_preamble = self._parser.in_preamble
        for kind in self.repairs[self._reported_repair_count :]:
            self._events.emit("response.trace.repair", kind=kind)
        self._reported_repair_count = len(self.repairs)
        return parsed
