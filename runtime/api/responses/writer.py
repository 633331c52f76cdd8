"""A choice's items as Responses items and their events. The final response is made of these same items."""

import secrets
from collections.abc import Callable

import orjson

from parsers.conversation import Conversation, Json
from parsers.events import Citation
from runtime.api.details import Citations, logprob_entry
from runtime.api.responses.events import Events
from runtime.api.responses.records import to_record
from runtime.api.responses.shapes import MESSAGE, opening_fields, part, shape_of
from runtime.generation.output import Item, Listener, Output, WriteDelta
from runtime.generation.plan import Plan
from runtime.generation.service import Service
from runtime.settings import ReasoningEvents
from runtime.store.entries import Entry


class ResponseWriter(Listener):
    def __init__(
        self,
        events: Events,
        service: Service,
        plan: Plan,
        conversation: Conversation,
        reasoning_events: ReasoningEvents,
        seal: Callable[[Json], str] | None,
    ) -> None:
        self.items: list[Json] = []
        self.flush = events.flush  # type: ignore[method-assign]
        self._events, self._format, self._seal = events, service.format, seal
        self._reasoning_events, self._wants_logprobs = reasoning_events, plan.wants_logprobs
        self._citations = Citations(conversation)
        self._annotations: list[Json] = []
        self._open_logprobs: list[bytes] = []
        """The open message's, as the inside of a JSON array for each delta. All at once would take seconds."""
        self._logprobs: dict[str, bytes] = {}
        """Each closed message's, by its id."""
        self._may_call = bool(conversation.callable_tools)
        self._done_count = 0
        self._output = Output(0)

    def open_item(self, output: Output, item: Item) -> WriteDelta:
        self._output = output
        if item.kind == "text" and not item.is_preamble and self._events.sink:
            self._announce_done()
        shape = shape_of(item, self._reasoning_events)
        opened = {"type": shape.type, "id": f"{shape.id_prefix}_{secrets.token_hex(16)}", "status": "in_progress"}
        self.items.append(opened | opening_fields(item, shape))
        self._annotations = []
        self._events.emit("response.output_item.added", output_index=len(self.items) - 1, item=self.items[-1])
        place, delta = self._place(item), f"{shape.events}.delta"
        if shape.part_type:
            self._events.emit(f"{shape.part_events}.added", **place, part=part(shape))
        if shape is not MESSAGE:
            return self._events.delta_writer(delta, **place)
        if not self._wants_logprobs:
            return self._events.delta_writer(delta, **place, logprobs=[])

        def write_with_logprobs(text: str) -> None:
            entries = orjson.dumps([logprob_entry(row, self._format.vocabulary) for row in item.logprobs.take()])
            if entries != b"[]":
                self._open_logprobs.append(entries[1:-1])
            self._events.emit(delta, **place, delta=text, logprobs=orjson.Fragment(entries))

        return write_with_logprobs

    def cite(self, output: Output, item: Item, citation: Citation) -> None:
        for fields in self._citations.fields(citation, item.offset):
            added = {"annotation_index": len(self._annotations), "annotation": {"type": "url_citation"} | fields}
            self._events.emit("response.output_text.annotation.added", **self._place(item), **added)
            self._annotations.append({"type": "url_citation"} | fields)

    def close_item(self, output: Output, item: Item) -> None:
        shape, place = shape_of(item, self._reasoning_events), self._place(item)
        written, text = self.items[-1], item.text
        written["status"] = "completed" if item.complete else "incomplete"
        logprobs: object = []
        if parts := self._open_logprobs:
            self._logprobs[written["id"]] = b"[%b]" % b",".join(parts)
            logprobs, self._open_logprobs = orjson.Fragment(self._logprobs[written["id"]]), []
        details = {"name": item.call.name} if item.call else {"logprobs": logprobs} if shape is MESSAGE else {}
        self._events.emit(f"{shape.events}.done", **place, **{shape.text_field: text}, **details)
        if shape.part_type:
            written[shape.parts_field] = [part(shape, text, annotations=self._annotations, logprobs=logprobs)]
            self._events.emit(f"{shape.part_events}.done", **place, part=written[shape.parts_field][0])
        else:
            written[shape.text_field] = text
        # Sealed reasoning carries the ids of the call that follows it, so it can't be done before that call is.
        if not (self._seal and self._may_call and self.items[self._done_count]["type"] == "reasoning"):
            self._announce_done()

    def finish(self) -> None:
        """Reasoning that was done before text that then led to a call has the ids only in the final response."""
        reasoning = [index for index, item in enumerate(self.items) if item["type"] == "reasoning"]
        if self._seal and reasoning and (record := self._record()):
            self._seal_item(reasoning[-1], record)
        self._announce_done()

    def entries(self) -> list[Entry]:
        """The items as they are stored."""
        entries = []
        for item in self.items:
            stored = {key: value for key, value in item.items() if key != "encrypted_content"}
            if logprobs := self._logprobs.get(item["id"]):
                stored["content"] = [item["content"][0] | {"logprobs": []}]
            entries.append(Entry(stored, logprobs=logprobs))
        if entries:  # On the first, because Vercel's SDK refers to reasoning and text by id but sends calls anew.
            entries[0].record = self._record()
        return entries

    def _announce_done(self) -> None:
        """Sends `output_item.done`, in order, for the closed items that have not had it."""
        for index, written in enumerate(self.items[self._done_count :], self._done_count):
            if written["type"] == "reasoning" and "encrypted_content" not in written:
                self._seal_item(index, None)
            self._events.emit("response.output_item.done", output_index=index, item=written)
        self._done_count = len(self.items)

    def _seal_item(self, index: int, record: Json | None) -> None:
        if self._seal:
            content = {"text": self._output.items[index].text, "record": record}
            self.items[index]["encrypted_content"] = self._seal(content)

    def _record(self) -> Json | None:
        return to_record(self._output.to_step(), self._format) if self._output.finish_reason == "tool_calls" else None

    def _place(self, item: Item) -> Json:
        shape = shape_of(item, self._reasoning_events)
        place = {"item_id": self.items[-1]["id"], "output_index": len(self.items) - 1}
        return place | {f"{shape.parts_field}_index": 0} if shape.part_type else place
