"""A choice's items as chat completion chunks, or as a whole message."""

from collections import Counter

from orjson import dumps

from parsers.conversation import Conversation, Json
from parsers.events import Citation
from runtime.api.chat.request import ChatRequest
from runtime.api.chunks import ChunkWriter
from runtime.api.details import Citations, logprob_entry
from runtime.generation.output import Item, Output, WriteDelta, ignore_delta
from runtime.generation.plan import Plan
from runtime.generation.service import Service
from runtime.json_template import TEXT, json_template
from runtime.transport.exchange import Exchange
from runtime.transport.long_json import LazyArray


class ChatWriter(ChunkWriter):
    id_prefix = "chatcmpl"
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    def __init__(
        self, exchange: Exchange, service: Service, plan: Plan, body: ChatRequest, conversation: Conversation
    ) -> None:
        super().__init__(exchange, service, plan, body.stream_options)
        self._hides_reasoning = body.hides_reasoning
        self._reasoning_field = exchange.settings.reasoning_field
        self._citations = Citations(conversation)
        self._annotation_counts = Counter[int]()

    def whole_choice(self, output: Output) -> Json:
        text = output.text_of("text")
        reasoning = output.text_of("reasoning")
        has_only_calls = output.calls and not text
        message: Json = {"role": "assistant", "content": None if has_only_calls else text, "refusal": None}
        if reasoning and not self._hides_reasoning:
            message[self._reasoning_field] = reasoning
        if output.calls:
            message["tool_calls"] = [_call(item, item.text) for item in output.calls]
        if citations := [citation for item in output.items for citation in item.citations]:
            message["annotations"] = [annotation for each in citations for annotation in self._annotations(each)]
        logprobs = None
        if self.plan.wants_logprobs:
            entries = (logprob_entry(row, self.vocabulary) for item in output.items for row in item.logprobs)
            logprobs = {"content": LazyArray(entries), "refusal": None}
        return {"index": output.index, "message": message, "logprobs": logprobs, "finish_reason": output.finish_reason}

    def empty_choice(self) -> Json:
        return {"delta": {}, "finish_reason": None}

    def begin_choice(self, index: int) -> None:
        self.stream.send_data(self._delta(index, {"role": "assistant", "content": ""}))

    def open_item(self, output: Output, item: Item) -> WriteDelta:
        write = self.stream.send_data
        if item.call:
            position = {"index": len(output.calls) - 1}
            write(self._delta(output.index, {"tool_calls": [position | _call(item, "")]}))
            more = {"custom": {"input": TEXT}} if item.call.raw else {"function": {"arguments": TEXT}}
            delta: Json = {"tool_calls": [position | more]}
        elif item.kind == "reasoning":
            if self._hides_reasoning:
                return ignore_delta
            delta = {self._reasoning_field: TEXT}
        elif self.plan.wants_logprobs:
            return self._writer_with_logprobs(output.index, item)
        else:
            delta = {"content": TEXT}
        template = json_template(self._delta(output.index, delta))
        return lambda text: write(template % dumps(text))

    def cite(self, output: Output, item: Item, citation: Citation) -> None:
        """The SDKs merge the entries of a streamed list by their `index`."""
        numbered = enumerate(self._annotations(citation), self._annotation_counts[output.index])
        annotations = [{"index": index} | annotation for index, annotation in numbered]
        self._annotation_counts[output.index] += len(annotations)
        self.stream.send_data(self._delta(output.index, {"annotations": annotations}))

    def finish_choice(self, output: Output) -> None:
        self.stream.send_data(self.chunk({"index": output.index, "delta": {}, "finish_reason": output.finish_reason}))

    def _delta(self, index: int, delta: Json) -> bytes:
        return self.chunk({"index": index, "delta": delta, "finish_reason": None})

    def _writer_with_logprobs(self, index: int, item: Item) -> WriteDelta:
        def write(text: str) -> None:
            entries = [logprob_entry(row, self.vocabulary) for row in item.logprobs.take()]
            logprobs = {"content": entries, "refusal": None}
            choice = {"index": index, "delta": {"content": text}, "logprobs": logprobs, "finish_reason": None}
            self.stream.send_data(self.chunk(choice))

        return write

    def _annotations(self, citation: Citation) -> list[Json]:
        return [{"type": "url_citation", "url_citation": fields} for fields in self._citations.fields(citation)]


def _call(item: Item, arguments: str) -> Json:
    assert item.call
    if item.call.raw:
        return {"id": item.call_id, "type": "custom", "custom": {"name": item.call.name, "input": arguments}}
    return {"id": item.call_id, "type": "function", "function": {"name": item.call.name, "arguments": arguments}}
