"""A response's items and their events, through all its generations. The final response is made of these same items.

Each item is announced when it opens, gets a delta for each token, and is done when it closes. There is one exception.
Sealed reasoning carries the exact ids of the calls that follow it, so its `output_item.done` waits until those are
known, and so do those of the items after it.

Between generations, the course may add an item that no generation wrote: `begin_item`, any `report`s, and `end_item`.
An item that is finished later, as a call that the server runs is, comes by `hold_item` and `release_item`.
"""

import io
import secrets
from collections.abc import Callable

import orjson

from parsers.conversation import Conversation, Json
from parsers.events import Citation
from runtime.api.details import Citations, logprob_entry
from runtime.api.responses.shapes import MESSAGE, opening_fields, part, shape_of
from runtime.generation.output import Item, Listener, Output, WriteDelta, ignore_delta
from runtime.generation.records import to_record
from runtime.generation.service import Service
from runtime.json_template import TEXT
from runtime.responses.events import Events
from runtime.settings import ReasoningEvents
from runtime.store.entries import Entry


class ResponseWriter(Listener):
    def __init__(
        self,
        events: Events,
        service: Service,
        conversation: Conversation,
        wants_logprobs: bool,
        reasoning_events: ReasoningEvents,
        seal: Callable[[Json], str] | None,
    ) -> None:
        self.items: list[Json] = []
        if events.sink:
            self.flush = events.sink.flush  # type: ignore[method-assign]
        self.events = events
        self._format = service.format
        self._seal = seal
        self._reasoning_events = reasoning_events
        self._wants_logprobs = wants_logprobs
        self._may_call = bool(conversation.callable_tools)
        self._citations = Citations(conversation)
        self._done_count = 0
        """How many items have had their `output_item.done`."""
        self._held: set[int] = set()
        self._logprobs: dict[int, bytes] = {}
        """Each closed message's, as JSON, by the message's index."""
        self._records: dict[int, Json] = {}
        """Each generation's exact ids, by the index of its first item, and what `end_item` was given."""
        self._stop: Callable[[], None] | None = None
        self._has_stopped = False
        self._interrupted_response_id: str | None = None

        # Of the generation that is running:
        self._output = Output(0)
        self._first_index = 0
        # Of the message that is open:
        self._annotations: list[Json] = []
        self._open_logprobs = io.BytesIO()
        """A JSON array without its end. It grows with each delta, since encoding all at once would take seconds."""

    @property
    def has_stopped(self) -> bool:
        """Whether a steer has ended the output. The engine's step may still hold later items, which are left out."""
        return self._has_stopped

    def discards(self, item: Item) -> bool:
        """Whether an item that is closing has to be left out, because an interrupt has cut it off."""
        return self._interrupted_response_id is not None and not item.complete

    def open_item(self, output: Output, item: Item, id_ending: str = "") -> WriteDelta:
        """`id_ending` follows the prefix in the item's id, in the place of random digits."""
        self._output = output
        if self._stop and self._can_end_before(item):
            self._has_stopped = True
            self._stop()
        if self._has_stopped:
            return ignore_delta
        self._annotations = []
        if item.kind == "text" and not item.is_preamble and self.events.sink:
            self._announce_done()  # An answer is taken to lead to no call, so the reasoning need not wait.
        shape = shape_of(item, self._reasoning_events)
        item_id = f"{shape.id_prefix}_{id_ending or secrets.token_hex(16)}"
        opened = {"type": shape.type, "id": item_id, "status": "in_progress"}
        self.items.append(opened | opening_fields(item, shape))
        self.events.emit("response.output_item.added", output_index=len(self.items) - 1, item=self.items[-1])

        place = self._place(item)
        delta_event = f"{shape.events}.delta"
        if shape.part_type:
            self.events.emit(f"{shape.part_events}.added", **place, part=part(shape))
        if shape is not MESSAGE:
            return self.events.delta_writer(delta_event, **place)
        if not self._wants_logprobs:
            return self.events.delta_writer(delta_event, **place, logprobs=[])
        return lambda text: self.events.emit(delta_event, **place, delta=text, logprobs=self._take_logprobs(item))

    def cite(self, output: Output, item: Item, citation: Citation) -> None:
        if self._has_stopped:
            return
        for fields in self._citations.fields(citation, item.offset):
            annotation = {"type": "url_citation"} | fields
            added = {"annotation_index": len(self._annotations), "annotation": annotation}
            self.events.emit("response.output_text.annotation.added", **self._place(item), **added)
            self._annotations.append(annotation)

    def close_item(self, output: Output, item: Item) -> None:
        if self._has_stopped:
            return
        if self.discards(item):
            self.drop_item()
            return
        shape = shape_of(item, self._reasoning_events)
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
        self._output = output  # Its items may all have come by `hold_item`.

    def end_generation(self) -> None:
        """Reasoning that was done before text that then led to a call has the ids only in the final response."""
        if self._output.finish_reason == "tool_calls" and not self._has_stopped:
            record = to_record(self._output.to_message(), self._format)
            # On the first item, because Vercel's SDK refers to reasoning and text by id but sends calls anew.
            self._records[self._first_index] = record
            indexes = range(self._first_index, len(self.items))
            reasoning = [index for index in indexes if self.items[index]["type"] == "reasoning"]
            if reasoning:
                self._seal_item(reasoning[-1], record)
        self._announce_done()
        self._output = Output(0)
        self._first_index = len(self.items)

    def begin_generation(self, may_call: bool) -> None:
        """Needed only where tools have been listed or run since the last one."""
        self._may_call = may_call
        self._first_index = len(self.items)

    def hold_item(self, item: Json) -> int:
        """Announces an item, and returns its index. Neither it nor a later one is done until it is released."""
        index = len(self.items)
        self.items.append(item)
        self._held.add(index)
        self.events.emit("response.output_item.added", output_index=index, item=item)
        return index

    def release_item(self, index: int, fields: Json) -> None:
        self.items[index] |= fields
        self._held.remove(index)
        self._announce_unless_reasoning_waits()

    @property
    def held_indexes(self) -> list[int]:
        return sorted(self._held)

    def begin_item(self, item: Json) -> None:
        """Announces an item that no generation writes. It has its own `type` and `id`."""
        self.items.append(item)
        self.events.emit("response.output_item.added", output_index=len(self.items) - 1, item=item)
        self.events.flush()

    def report(self, name: str, /, **fields: object) -> None:
        """Sends an event about the item that was begun."""
        self.events.emit(name, item_id=self.items[-1]["id"], output_index=len(self.items) - 1, **fields)
        self.events.flush()

    def end_item(self, fields: Json, record: Json | None = None) -> None:
        """Completes the item that was begun. `record` is stored with it, and no client sees that."""
        self.items[-1] |= fields
        if record:
            self._records[len(self.items) - 1] = record
        self._announce_done()
        self._first_index = len(self.items)
        self.events.flush()

    def drop_item(self) -> None:
        """Leaves the open item out of the output. The response has to end next, and not as completed."""
        if self._interrupted_response_id:
            self.report("response.output_item.interrupted", response_id=self._interrupted_response_id)
        self.items.pop()
        self._held.discard(len(self.items))

    def stop_after_item(self, stop: Callable[[], None]) -> None:
        self._stop = stop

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

    def _can_end_before(self, item: Item) -> bool:
        """An item is known to be whole only when the next one opens. Calls are let through, with their exact ids."""
        return item is not self._output.items[0] and not self._output.calls

    def _take_logprobs(self, item: Item) -> orjson.Fragment:
        """Those of the delta that is being written."""
        entries = [logprob_entry(row, self._format.vocabulary) for row in item.logprobs.take()]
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
        reasoning_waits = self._seal and self._may_call and self.items[self._done_count]["type"] == "reasoning"
        if not reasoning_waits:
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
        if self._seal:
            written = self.items[index]
            (whole_part,) = written.get("content") or written["summary"]
            written["encrypted_content"] = self._seal({"text": whole_part["text"], "record": record})

    def _place(self, item: Item) -> Json:
        """The fields by which an event names the open item."""
        shape = shape_of(item, self._reasoning_events)
        place = {"item_id": self.items[-1]["id"], "output_index": len(self.items) - 1}
        if shape.part_type:
            place[f"{shape.parts_field}_index"] = 0
        return place


def _with_logprobs(message: Json, logprobs: object) -> Json:
    return message | {"content": [message["content"][0] | {"logprobs": logprobs}]}
