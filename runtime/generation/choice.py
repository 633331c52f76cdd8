"""One sample: the engine's tokens go through its parser and stop strings into its `Output`."""

from collections.abc import Sequence
from time import monotonic
from typing import TYPE_CHECKING

from parsers.events import Arguments, CallClosed, CallOpened, Citation, Event, Reasoning, Text
from parsers.format import Parser
from runtime.engine.base import Abort, Logprob, Prefill
from runtime.errors import ApiError
from runtime.generation.output import Item, Output, WriteDelta
from runtime.generation.stop_strings import StopStrings

if TYPE_CHECKING:
    from runtime.generation.generation import Generation


class Choice:
    def __init__(self, index: int, parser: Parser, generation: "Generation") -> None:
        self.output = Output(index)
        self.parser = parser
        self.token_counts = {"reasoning": 0, "text": 0, "call": 0, "framing": 0}
        self.abort: Abort = lambda: None
        self.ended = False
        self._generation, self._listener = generation, generation.listener
        self.flush = generation.listener.flush
        self._observe_gap = generation.metrics.token_gap.observe
        self._stops = StopStrings(generation.plan.stops) if generation.plan.stops else None
        self._last_step = 0.0
        self._item: Item | None = None
        self._chunks: list[str] = []
        self._write_delta: WriteDelta = len
        self._plain_delta: type | None = None
        """The kind of event that just extends the open item."""
        self._unwritten_logprobs: list[Logprob] = []
        self._text_length = 0

    def on_prefill(self, prefill: Prefill) -> None:
        self._generation.on_prefill(self, prefill)

    def on_tokens(self, tokens: Sequence[int], logprobs: Sequence[Logprob] | None = None) -> None:
        """Runs for every token of every stream, so the common case is written out in place."""
        now = monotonic()
        if self._last_step:
            self._observe_gap(now - self._last_step)
        self._last_step = now
        parser, chances = self.parser, iter(logprobs) if logprobs else None
        for token in tokens:
            events = parser.feed(token)
            self.token_counts[parser.channel] += 1
            if chances:
                self._note_logprob(next(chances))
            for event in events:
                if type(event) is self._plain_delta:
                    self._chunks.append(text := event.text)  # type: ignore[union-attr]
                    self._write_delta(text)
                else:
                    self._handle(event)
                    if self.ended:
                        return

    def on_finish(self, cut_off: bool) -> None:
        for event in self.parser.finish(cut_off):
            self._handle(event)
            if self.ended:
                return
        self._end(cut_off, self.parser.transcript())

    def on_failure(self, error: ApiError) -> None:
        self._generation.fail(error)

    def break_off(self) -> None:
        """Ends a choice that was still running, leaving what it had written."""
        self._leave_engine()
        self._close_item(complete=False)

    def _handle(self, event: Event) -> None:
        match event:
            case Text(text):
                self._on_text(text)
            case Reasoning(text):
                if not (self._item and self._item.kind == "reasoning"):
                    self._open_item(Item("reasoning"), Reasoning)
                self._append(text)
            case CallOpened():
                self._open_item(Item.for_call(event), Arguments)
            case Arguments(text):
                self._append(text)
            case CallClosed():
                self._close_item(complete=True)
            case Citation():
                self._on_citation(event)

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
            self._end(cut_off=False)

    def _write_text(self, text: str) -> None:
        item = self._item
        if not (item and item.kind == "text"):
            is_plain = not self._stops and not self._generation.plan.wants_logprobs
            item = Item("text", is_preamble=self.parser.in_preamble, offset=self._text_length)
            self._open_item(item, Text if is_plain else None)
        item.logprobs.extend(self._unwritten_logprobs)
        self._unwritten_logprobs.clear()
        self._append(text)

    def _on_citation(self, citation: Citation) -> None:
        if self._item and self._item.kind == "text":
            self._item.citations.append(citation)
            self._listener.cite(self.output, self._item, citation)

    def _note_logprob(self, logprob: Logprob) -> None:
        if self.parser.channel == "text" and logprob.token in self._generation.vocabulary.pieces:
            self._unwritten_logprobs.append(logprob)

    def _drop_last_logprobs(self, byte_count: int) -> None:
        logprobs, spelling = self._unwritten_logprobs, self._generation.vocabulary.spelling
        while logprobs and (byte_count := byte_count - len(spelling(logprobs[-1].token))) >= 0:
            logprobs.pop()

    def _append(self, text: str) -> None:
        self._chunks.append(text)
        self._write_delta(text)

    def _open_item(self, item: Item, plain_delta: type | None) -> None:
        if item.kind != "text":
            self._release_held_text()
            self._unwritten_logprobs.clear()  # They are of the tag that opens this item, which looked like text.
        self._close_item(complete=True)
        if item.call and self._generation.plan.one_call_only and self.output.calls:
            self._end(cut_off=False)
            return
        self.output.items.append(item)
        self._item, self._chunks, self._plain_delta = item, item.chunks, plain_delta
        self._write_delta = self._listener.open_item(self.output, item)

    def _release_held_text(self) -> None:
        if self._stops and (held := self._stops.release()):
            self._write_text(held)

    def _close_item(self, complete: bool) -> None:
        item, self._item, self._plain_delta = self._item, None, None
        if item:
            item.complete, item.chunks = complete, [item.text]
            self._text_length += len(item.text) if item.kind == "text" else 0
            self._listener.close_item(self.output, item)

    def _leave_engine(self) -> None:
        self.ended = True
        self.abort()
        self.abort = lambda: None  # It holds the engine's task, whose cancellation's traceback leads back here.

    def _end(self, cut_off: bool, transcript: Sequence[int] | None = None) -> None:
        self._leave_engine()
        self._release_held_text()
        self._close_item(complete=not cut_off)
        output = self.output
        output.finish_reason = "length" if cut_off else "tool_calls" if output.calls else "stop"
        output.transcript = transcript if output.finish_reason == "tool_calls" else None
        self._listener.finish_choice(output)
        self.flush()
        self._generation.on_choice_ended(self)
