"""A response's items and their events, through all its generations. The final response is made of these same items.

Each item is announced when it opens, gets a delta for each token, and is done when it closes. There are two exceptions.
Sealed reasoning carries the exact ids of the calls that follow it, so its `output_item.done` waits until those are
known. And an item that is *held*, as a hosted call is, waits until it is released. So do the items after either.
"""

import io
from dataclasses import dataclass

import orjson

from parsers.call_ids import Stamp, new_call_id
from parsers.conversation import Conversation, Json
from parsers.events import Citation
from parsers.format import Format
from runtime.agent.writer import Writer
from runtime.api.details import Citations, logprob_entry
from runtime.api.responses.item_ids import item_id
from runtime.api.responses.shapes import MESSAGE, opening_fields, part, shape_of
from runtime.generation.caller import Caller
from runtime.generation.choices.output import Item, Output, Usage, WriteDelta
from runtime.generation.plan import Plan
from runtime.json_template import TEXT
from runtime.prompting.records import to_record
from runtime.prompting.sealing import Sealer
from runtime.responses.events import Events
from runtime.responses.trace import Trace
from runtime.settings import ReasoningEvents
from runtime.store.entries import Entry


@dataclass(frozen=True, slots=True)
class WriterOptions:
    format: Format
    caller: Caller
    sealer: Sealer
    reasoning_events: ReasoningEvents
    seals_reasoning: bool
    seals_ids: bool
    """Whether sealed reasoning has the exact ids too. In a stream that makes items overlap."""
    wants_logprobs: bool
    wants_trace: bool


class ItemWriter(Writer):
    def __init__(self, events: Events, options: WriterOptions) -> None:
        self.items: list[Json] = []
        if events.sink:
            self.flush = events.sink.flush  # type: ignore[method-assign]
        self.events = events
        self._options = options
        self._trace = Trace(events, options.format.vocabulary) if options.wants_trace else None
        self._done_count = 0
        """How many items have had their `output_item.done`."""
        self._held: set[int] = set()
        self._logprobs: dict[int, bytes] = {}
        """Each closed message's, as JSON, by the message's index."""
        self._records: dict[int, Json] = {}
        """By an item's index, what is stored with it and no client sees: a reply's exact ids, or a compaction."""
        self._interrupted_response_id: str | None = None

        # Of the reply that is being written:
        self._citations = Citations(Conversation([]))
        self._may_call = False
        self._first_index = 0
        self._call_count = 0
        self._finished: Output | None = None
        # Of the message that is open:
        self._annotations: list[Json] = []
        self._open_logprobs = io.BytesIO()
        """A JSON array without its end. It grows with each delta, since encoding all at once would take seconds."""

    async def begin_generation(self, plan: Plan) -> None:
        if self._trace:
            await self._trace.begin_generation(plan)

    def note_prefill(self, usage: Usage) -> None:
        if self._trace:
            self._trace.note_prefill(usage.cached_tokens)

    def begin_reply(self, conversation: Conversation) -> None:
        self._citations = Citations(conversation)
        self._may_call = bool(conversation.callable_tools)
        self._first_index = len(self.items)
        self._call_count = 0
        self._finished = None

    def open_item(self, output: Output, item: Item) -> WriteDelta:
        self._annotations = []
        if item.kind == "text" and not item.is_preamble and self.events.sink:
            self._announce_done()  # An answer is taken to lead to no call, so the reasoning need not wait.
        shape = shape_of(item, self._options.reasoning_events)
        identifier = self._new_id(shape.id_prefix, item.call_id, output.stamp)
        opened = {"type": shape.type, "id": identifier, "status": "in_progress"}
        self.items.append(opened | opening_fields(item, shape))
        self.events.emit("response.output_item.added", output_index=len(self.items) - 1, item=self.items[-1])

        place = self._place(item)
        delta_event = f"{shape.events}.delta"
        if shape.part_type:
            self.events.emit(f"{shape.part_events}.added", **place, part=part(shape))
        if shape is not MESSAGE:
            return self.events.delta_writer(delta_event, **place)
        if not self._options.wants_logprobs:
            return self.events.delta_writer(delta_event, **place, logprobs=[])
        return lambda text: self.events.emit(delta_event, **place, delta=text, logprobs=self._take_logprobs(item))

    def cite(self, output: Output, item: Item, citation: Citation) -> None:
        for fields in self._citations.fields(citation, item.offset):
            annotation = {"type": "url_citation"} | fields
            added = {"annotation_index": len(self._annotations), "annotation": annotation}
            self.events.emit("response.output_text.annotation.added", **self._place(item), **added)
            self._annotations.append(annotation)

    def close_item(self, output: Output, item: Item) -> None:
        if self._discards(item):
            self._drop_item()
            return
        shape = shape_of(item, self._options.reasoning_events)
        place = self._place(item)
        written = self.items[-1]
        written["status"] = "completed" if item.complete else "incomplete"
        if item.call:
            written[shape.text_field] = item.text
            self.events.emit(f"{shape.events}.done", **place, **{shape.text_field: item.text}, name=item.call.name)
        elif shape is MESSAGE:
            # This is how a history, stored or sent back, tells where a generation ended.
            written["phase"] = "final_answer" if item.is_last and not output.calls else "commentary"
            self._close_message(item.text, place)
        else:
            whole_part = part(shape, item.text)
            written[shape.parts_field] = [whole_part]
            self.events.emit(f"{shape.events}.done", **place, text=item.text)
            self.events.emit(f"{shape.part_events}.done", **place, part=whole_part)
        self._announce_unless_reasoning_waits()

    def finish_choice(self, output: Output) -> None:
        self._finished = output

    def end_generation(self) -> None:
        """If text came between the reasoning and a call, only the final response has the ids sealed in that item."""
        if self._finished and self._finished.finish_reason == "tool_calls":
            record = to_record(self._finished.to_message(), self._options.format)
            # On the first item, because Vercel's SDK refers to reasoning and text by id but sends calls anew.
            self._records[self._first_index] = record
            indexes = range(self._first_index, len(self.items))
            reasoning = [index for index in indexes if self.items[index]["type"] == "reasoning"]
            if reasoning and self._options.seals_ids:
                self._seal_item(reasoning[-1], record)
        self._announce_done()

    def discard_partial_items(self, response_id: str) -> None:
        self._interrupted_response_id = response_id

    def entries(self) -> list[Entry]:
        """The items as they are stored: without sealed reasoning, and with their logprobs apart."""
        entries = []
        for index, item in enumerate(self.items):
            stored = _with_logprobs(item, []) if index in self._logprobs else dict(item)
            if item["type"] == "reasoning":
                stored.pop("encrypted_content", None)
            entries.append(Entry(stored, self._records.get(index), self._logprobs.get(index)))
        return entries

    def _new_id(self, prefix: str, call_id: str, stamp: Stamp | None = None) -> str:
        """An id for the reply's next item. All are made from call ids, so that each carries the session's stamp."""
        position = self._call_count
        self._call_count += bool(call_id)
        return item_id(prefix, call_id or new_call_id(stamp), position)

    def _hold_item(self, item: Json) -> int:
        """Announces an item, and returns its index."""
        index = len(self.items)
        self.items.append(item)
        self._held.add(index)
        self.events.emit("response.output_item.added", output_index=index, item=item)
        return index

    def _release_item(self, index: int, fields: Json) -> None:
        self.items[index] |= fields
        self._held.remove(index)
        self._announce_unless_reasoning_waits()

    def _report(self, index: int, name: str, /, **fields: object) -> None:
        self.events.emit(f"response.{name}", item_id=self.items[index]["id"], output_index=index, **fields)

    def _discards(self, item: Item) -> bool:
        """Whether an item that is closing has to be left out, because an interrupt has cut it off."""
        return self._interrupted_response_id is not None and not item.complete

    def _drop_item(self) -> None:
        """Leaves the last item out of the output. The response has to end next, and not as completed."""
        if self._interrupted_response_id:
            self._report(len(self.items) - 1, "output_item.interrupted", response_id=self._interrupted_response_id)
        self.items.pop()
        self._held.discard(len(self.items))

    def _take_logprobs(self, item: Item) -> orjson.Fragment:
        """The logprobs of the delta that is being written."""
        entries = [logprob_entry(row, self._options.format.vocabulary) for row in item.logprobs.take()]
        encoded = orjson.dumps(entries)
        if entries:
            separator = b"," if self._open_logprobs.tell() else b"["
            self._open_logprobs.write(separator + encoded[1:-1])
        return orjson.Fragment(encoded)

    def _close_message(self, text: str, place: Json) -> None:
        """Each closing event repeats the message's logprobs, which can be hundreds of megabytes."""
        whole_part = part(MESSAGE, text, annotations=self._annotations, logprobs=[])
        self.items[-1]["content"] = [whole_part]
        text_done, part_done = f"{MESSAGE.events}.done", f"{MESSAGE.part_events}.done"
        if not self._open_logprobs.tell():
            self.events.emit(text_done, **place, text=text, logprobs=[])
            self.events.emit(part_done, **place, part=whole_part)
            return
        self._open_logprobs.write(b"]")
        logprobs = self._logprobs[len(self.items) - 1] = self._open_logprobs.getvalue()  # This makes no copy.
        self._open_logprobs = io.BytesIO()
        whole_part["logprobs"] = orjson.Fragment(logprobs)
        self.events.emit_around(text_done, logprobs, **place, text=text, logprobs=TEXT)
        self.events.emit_around(part_done, logprobs, **place, part=whole_part | {"logprobs": TEXT})

    def _announce_unless_reasoning_waits(self) -> None:
        awaits_ids = self._options.seals_ids and self._may_call
        if not (awaits_ids and self.items[self._done_count]["type"] == "reasoning"):
            self._announce_done()

    def _announce_done(self) -> None:
        """Sends `output_item.done`, in order, for the closed items that have not had it."""
        end = min(self._held, default=len(self.items))
        for index in range(self._done_count, end):
            written = self.items[index]
            if written["type"] == "reasoning" and "encrypted_content" not in written:
                self._seal_item(index, None)
            name = "response.output_item.done"
            if logprobs := self._logprobs.get(index):
                self.events.emit_around(name, logprobs, output_index=index, item=_with_logprobs(written, TEXT))
            else:
                self.events.emit(name, output_index=index, item=written)
        self._done_count = end

    def _seal_item(self, index: int, record: Json | None) -> None:
        if self._options.seals_reasoning:
            written = self.items[index]
            (whole_part,) = written.get("content") or written["summary"]
            content = {"text": whole_part["text"], "record": record}
            written["encrypted_content"] = self._options.sealer.seal(self._options.caller.owner, content)

    def _place(self, item: Item) -> Json:
        """The fields by which an event names the open item."""
        shape = shape_of(item, self._options.reasoning_events)
        place = {"item_id": self.items[-1]["id"], "output_index": len(self.items) - 1}
        if shape.part_type:
            place[f"{shape.parts_field}_index"] = 0
        return place


def _with_logprobs(message: Json, logprobs: object) -> Json:
    return message | {"content": [message["content"][0] | {"logprobs": logprobs}]}
