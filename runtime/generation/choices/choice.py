"""One sample: the engine's tokens go through its parser and stop strings into its `Output`.

The parser turns tokens into events. A choice folds those into items: a run of reasoning, a run of text, or one call.
At most one item is open, and the listener is told as each opens, grows and closes.

Nearly every token just adds text to the open item. `_extending_event` names the kind of event that does so, and
`on_tokens` handles that case in place. Every other event takes the longer way, through `_handle`.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import monotonic

from parsers.call_ids import Stamp, new_call_id
from parsers.events import Arguments, CallClosed, CallOpened, Citation, Event, Reasoning, Text
from parsers.format import Parser
from parsers.tokens.vocabulary import Vocabulary
from runtime.engine.base import Logprob, Prefill
from runtime.errors import ApiError
from runtime.generation.choices.output import FinishReason, Item, Listener, Output, WriteDelta, ignore_delta
from runtime.generation.choices.stop_strings import StopStrings

# These leave no doubt about which call the model meant, or with what arguments. Any other repair may.
_HARMLESS_REPAIRS = frozenset(
    (
        "header",
        "no_header",
        "noise",
        "undeclared_tool",
        "not_a_call",
        "extra_call",
        "empty_section",
    )
)


@dataclass(frozen=True, slots=True)
class ChoiceOptions:
    vocabulary: Vocabulary
    stops: Sequence[str] = ()
    wants_logprobs: bool = False
    one_call_only: bool = False
    stamp: Stamp | None = None


class Choice:
    def __init__(
        self,
        index: int,
        parser: Parser,
        listener: Listener,
        options: ChoiceOptions,
        observe_gap: Callable[[float], None],
    ) -> None:
        """`observe_gap` is given the seconds between two of the engine's steps."""
        event_loop = asyncio.get_running_loop()
        self.prefilled: asyncio.Future[Prefill] = event_loop.create_future()
        """Cancelled if the choice ends first."""
        self.ended: asyncio.Future[ApiError | None] = event_loop.create_future()
        """Its result is the engine's error, if there was one."""
        self.output = Output(index, stamp=options.stamp)
        self.parser = parser
        self.earlier_repairs: list[str] = []
        """Those of a first try that came to nothing."""
        self.on_empty: Callable[[], None] | None = None
        """If set, it is called once in the place of an end with no text and no call. `go_on` or `end` has to follow."""
        self.token_counts = {"reasoning": 0, "text": 0, "call": 0, "framing": 0}
        self.flush = listener.flush

        self._listener = listener
        self._options = options
        self._observe_gap = observe_gap
        self._stops = StopStrings(options.stops) if options.stops else None
        self._is_over = False
        self._last_step_time = 0.0
        self._text_length = 0
        self._unwritten_logprobs: list[Logprob] = []
        """Those of text that the parser or the stop strings still hold back."""

        self._item: Item | None = None
        self._chunks: list[str] = []
        self._write_delta: WriteDelta = ignore_delta
        self._extending_event: type | None = None

    def on_prefill(self, prefill: Prefill) -> None:
        if not self.prefilled.done():
            self.prefilled.set_result(prefill)

    def on_tokens(self, tokens: Sequence[int], logprobs: Sequence[Logprob] | None = None) -> None:
        """Runs for every token of every stream."""
        now = monotonic()
        if self._last_step_time:
            self._observe_gap(now - self._last_step_time)
        self._last_step_time = now
        parser = self.parser
        unread_logprobs = iter(logprobs) if logprobs else None
        for token in tokens:
            if self._is_over:
                return
            events = parser.feed(token)
            self.token_counts[parser.channel] += 1
            if unread_logprobs:
                self._hold_logprob(next(unread_logprobs))
            for event in events:
                if type(event) is self._extending_event:
                    text = event.text  # type: ignore[union-attr]
                    self._chunks.append(text)
                    self._write_delta(text)
                else:
                    self._handle(event)

    def on_finish(self, cut_off: bool) -> None:
        if self._is_over:
            return
        for event in self.parser.finish(cut_off):
            self._handle(event)
        if self._is_over:
            return
        self._release_held_text()
        on_empty, self.on_empty = self.on_empty, None
        if on_empty and not cut_off and self.output.is_empty:
            self.flush()
            on_empty()
        else:
            self.end(cut_off)

    def go_on(self, parser: Parser) -> None:
        self.earlier_repairs = [*self.parser.repairs, "empty_turn"]
        self.parser = parser
        self._last_step_time = 0.0

    def end(self, cut_off: bool) -> None:
        self._finish(cut_off, self.parser.transcript())

    def on_failure(self, error: ApiError) -> None:
        self._mark_ended(error)

    def break_off(self) -> None:
        """Ends the choice if it is still running, leaving what it had written."""
        self._mark_ended()
        self._close_item(complete=False, is_last=True)

    def _handle(self, event: Event) -> None:
        if self._is_over:
            return
        match event:
            case Text(text):
                self._on_text(text)
            case Reasoning(text):
                if not self._is_open("reasoning"):
                    self._open_item(Item("reasoning"), Reasoning)
                self._append(text)
            case CallOpened():
                self._open_item(Item("call", event, new_call_id(self._options.stamp)), Arguments)
            case Arguments(text):
                self._append(text)
            case CallClosed():
                self._close_item(complete=True)
            case Citation():
                self._on_citation(event)

    def _is_open(self, kind: str) -> bool:
        return self._item is not None and self._item.kind == kind

    def _on_text(self, text: str) -> None:
        if not self._stops:
            self._write_text(text)
            return
        text = self._stops.feed(text)
        if self._stops.cut:
            self._drop_last_logprobs(len(self._stops.cut.encode()))
        if text:
            self._write_text(text)
        if self._stops.cut:
            self.output.stop_string = self._stops.found
            self._finish(cut_off=False)

    def _write_text(self, text: str) -> None:
        item = self._item
        if item is None or item.kind != "text":
            item = Item("text", is_preamble=self.parser.in_preamble, offset=self._text_length)
            needs_checks = self._stops or self._options.wants_logprobs
            self._open_item(item, None if needs_checks else Text)
        item.logprobs.extend(self._unwritten_logprobs)
        self._unwritten_logprobs.clear()
        self._append(text)

    def _on_citation(self, citation: Citation) -> None:
        if self._item and self._item.kind == "text":
            self._item.citations.append(citation)
            self._listener.cite(self.output, self._item, citation)

    def _hold_logprob(self, logprob: Logprob) -> None:
        """Only the answer's text has logprobs, and a control token is never part of it."""
        if self.parser.channel == "text" and logprob.token in self._options.vocabulary.pieces:
            self._unwritten_logprobs.append(logprob)

    def _drop_last_logprobs(self, byte_count: int) -> None:
        """Drops those of the tokens that lie wholly within the last `byte_count` bytes."""
        logprobs = self._unwritten_logprobs
        while logprobs:
            byte_count -= len(self._options.vocabulary.spelling(logprobs[-1].token))
            if byte_count < 0:
                return
            logprobs.pop()

    def _append(self, text: str) -> None:
        self._chunks.append(text)
        self._write_delta(text)

    def _open_item(self, item: Item, extending_event: type | None) -> None:
        if item.kind != "text":
            self._release_held_text()
            self._unwritten_logprobs.clear()  # They are of the tag that opens this item, which looked like text.
        self._close_item(complete=True)
        if item.call and self._options.one_call_only and self.output.calls:
            self._finish(cut_off=False)
            return
        self.output.items.append(item)
        self._item = item
        self._chunks = item.chunks
        self._extending_event = extending_event
        self._write_delta = self._listener.open_item(self.output, item)

    def _release_held_text(self) -> None:
        """What was held back as the possible start of a stop string."""
        if self._stops and (held := self._stops.release()):
            self._write_text(held)

    def _close_item(self, complete: bool, is_last: bool = False) -> None:
        item = self._item
        if item is None:
            return
        self._item = None
        self._extending_event = None
        item.complete = complete
        item.is_last = is_last
        item.is_guessed = item.call is not None and not _HARMLESS_REPAIRS.issuperset(self.parser.repairs)
        item.chunks = [item.text]  # One string takes far less memory than one for each token.
        if item.kind == "text":
            self._text_length += len(item.text)
        self._listener.close_item(self.output, item)

    def _finish(self, cut_off: bool, transcript: Sequence[int] | None = None) -> None:
        self._release_held_text()
        self._close_item(complete=not cut_off, is_last=True)
        self.output.finish_reason = self._finish_reason(cut_off)
        if self.output.finish_reason == "tool_calls":
            self.output.transcript = transcript
        self._listener.finish_choice(self.output)
        self.flush()
        self._mark_ended()

    def _finish_reason(self, cut_off: bool) -> FinishReason:
        if cut_off:
            return "length"
        return "tool_calls" if self.output.calls else "stop"

    def _mark_ended(self, error: ApiError | None = None) -> None:
        if not self._is_over:
            self._is_over = True
            self.on_empty = None
            self._extending_event = None
            self.prefilled.cancel()
            self.ended.set_result(error)
