"""A choice's items as chat completion chunks, or as a whole message."""

from collections import Counter
from collections.abc import Iterable, Sequence

from parsers.conversation import Conversation, Json
from parsers.events import Citation
from runtime.api.chat.request import ChatRequest
from runtime.api.chunks import ArrayOf, ChunkWriter
from runtime.api.details import Citations, logprob_entry
from runtime.api.exact_fields import prompt_logprob_entries
from runtime.engine.base import Logprob
from runtime.generation.choices.exact import ExactTokens
from runtime.generation.choices.output import Item, Output, WriteDelta, ignore_delta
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
        self._body = body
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
        choice = {"index": output.index, "message": message, "logprobs": None, "finish_reason": output.finish_reason}
        if output.exact_prompt and output.exact_output:
            choice |= self._prompt_fields(output.exact_prompt, LazyArray)
            choice |= self._output_fields(output.exact_output.ids.tolist(), output.exact_output.logprobs, LazyArray)
        elif self.plan.wants_logprobs:
            choice["logprobs"] = self._logprobs((row for item in output.items for row in item.logprobs), LazyArray)
        return choice

    def reply_fields(self, outputs: Sequence[Output]) -> Json:
        sglext: Json = {}
        if self._body.return_input_ids_in_sglext:
            sglext["input_ids"] = self.plan.prompts[0].prompt.tolist()
        if self._body.return_output_ids_in_sglext:
            sglext["output_ids"] = [output.exact_output.ids.tolist() for output in outputs if output.exact_output]
        return {"sglext": sglext} if sglext else {}

    def begin_exact_tokens(self, output: Output) -> None:
        assert output.exact_prompt
        if fields := self._prompt_fields(output.exact_prompt, list):
            self.send_choice(output, _choice(output.index, {}) | fields)

    def exact_output_fields(self, index: int, ids: list[int], logprobs: list[Logprob]) -> Json:
        return self._output_fields(ids, logprobs, list)

    def empty_choice(self) -> Json:
        return {"delta": {}, "finish_reason": None}

    def begin_choice(self, index: int) -> None:
        self.stream.send_data(self.chunk(_choice(index, {"role": "assistant", "content": ""})))

    def open_item(self, output: Output, item: Item) -> WriteDelta:
        if item.kind == "reasoning" and self._hides_reasoning:
            return ignore_delta
        if item.kind == "text" and self.plan.items_have_logprobs:
            return self._writer_with_logprobs(output, item)
        call_index = len(output.calls) - 1
        if item.call:
            self.send_choice(output, _choice(output.index, {"tool_calls": [{"index": call_index} | _call(item, "")]}))
        if output.exact_output:
            return lambda text: self.send_choice(output, _choice(output.index, self._delta(item, call_index, text)))
        template = json_template(self.chunk(_choice(output.index, self._delta(item, call_index, TEXT))))
        return self.stream.frame_data_template(template).send_text

    def cite(self, output: Output, item: Item, citation: Citation) -> None:
        """The SDKs merge the entries of a streamed list by their `index`."""
        numbered = enumerate(self._annotations(citation), self._annotation_counts[output.index])
        annotations = [{"index": index} | annotation for index, annotation in numbered]
        self._annotation_counts[output.index] += len(annotations)
        self.send_choice(output, _choice(output.index, {"annotations": annotations}))

    def finish_choice(self, output: Output) -> None:
        self.send_choice(output, {"index": output.index, "delta": {}, "finish_reason": output.finish_reason})

    def _delta(self, item: Item, call_index: int, text: str) -> Json:
        if item.call:
            more = {"custom": {"input": text}} if item.call.raw else {"function": {"arguments": text}}
            return {"tool_calls": [{"index": call_index} | more]}
        return {self._reasoning_field if item.kind == "reasoning" else "content": text}

    def _writer_with_logprobs(self, output: Output, item: Item) -> WriteDelta:
        def write(text: str) -> None:
            logprobs = self._logprobs(item.logprobs.take(), list)
            self.stream.send_data(self.chunk(_choice(output.index, {"content": text}) | {"logprobs": logprobs}))

        return write

    def _logprobs(self, rows: Iterable[Logprob], array_of: ArrayOf) -> Json:
        return {"content": array_of(logprob_entry(row, self.vocabulary) for row in rows), "refusal": None}

    def _prompt_fields(self, prompt: ExactTokens, array_of: ArrayOf) -> Json:
        fields: Json = {}
        if self._body.return_token_ids or self._body.return_prompt_token_ids:
            fields["prompt_token_ids"] = prompt.ids.tolist()
        if self._body.prompt_logprobs is not None:
            fields["prompt_logprobs"] = array_of(prompt_logprob_entries(prompt, self.vocabulary))
        return fields

    def _output_fields(self, ids: list[int], logprobs: Iterable[Logprob], array_of: ArrayOf) -> Json:
        fields: Json = {}
        if self._body.return_token_ids:
            fields["response_token_ids"] = ids
        if self.plan.wants_logprobs:
            fields["logprobs"] = self._logprobs(logprobs, array_of)
        return fields

    def _annotations(self, citation: Citation) -> list[Json]:
        return [{"type": "url_citation", "url_citation": fields} for fields in self._citations.fields(citation)]


def _choice(index: int, delta: Json) -> Json:
    return {"index": index, "delta": delta, "finish_reason": None}


def _call(item: Item, arguments: str) -> Json:
    assert item.call
    if item.call.raw:
        return {"id": item.call_id, "type": "custom", "custom": {"name": item.call.name, "input": arguments}}
    return {"id": item.call_id, "type": "function", "function": {"name": item.call.name, "arguments": arguments}}
