"""A choice's text as completion chunks, or as a whole completion."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from orjson import dumps

from parsers.conversation import Json
from runtime.api.chunks import ArrayOf, ChunkWriter
from runtime.api.completions.request import CompletionRequest
from runtime.api.details import finite
from runtime.api.exact_fields import prompt_logprob_entries
from runtime.engine.base import Logprob
from runtime.generation.choices.exact import ExactTokens
from runtime.generation.choices.output import Item, Output, WriteDelta
from runtime.generation.plan import Plan
from runtime.generation.service import Service
from runtime.json_template import TEXT, json_template
from runtime.transport.exchange import Exchange
from runtime.transport.long_json import LazyArray

_UTF8_CONTINUATIONS = range(0x80, 0xC0)
_Columns = dict[str, Iterator[object]]


class CompletionWriter(ChunkWriter):
    id_prefix = "cmpl"
    whole_object = "text_completion"
    chunk_object = "text_completion"

    def __init__(
        self, exchange: Exchange, service: Service, plan: Plan, body: CompletionRequest, echoes: Sequence[str] | None
    ) -> None:
        """`echoes` has each prompt as text."""
        super().__init__(exchange, service, plan, body.stream_options)
        self._body = body
        self._echoes = echoes
        self._encode_echo = functools.cache(dumps)  # A prompt's choices share one copy.
        self._streamed_lengths = Counter[int]()
        """By the choice's index, how many characters the output's tokens have whose logprobs have been sent."""

    def whole_choice(self, output: Output) -> Json:
        echo = self._echo(output.index)
        choice = _choice(output.index, echo + output.text_of("text"), output.finish_reason)
        prompt, drawn = output.exact_prompt, output.exact_output
        if prompt:
            choice |= self._prompt_fields(prompt, LazyArray)
        if drawn and self._body.return_token_ids:
            choice["token_ids"] = drawn.ids.tolist()
        if self.plan.wants_logprobs:
            columns = self._columns(_logprobs_of(output), len(echo))
            if prompt and self._body.echoes_logprobs:
                columns = _joined(self._prompt_columns(prompt, echo), columns)
            choice["logprobs"] = _arrays(columns, LazyArray)
        return choice

    def empty_choice(self) -> Json:
        return _choice(0, "")

    def begin_choice(self, index: int) -> None:
        echo = self._echo(index)
        if echo and not self.plan.sampling.is_exact:  # Or it waits for the prompt's logprobs.
            before, after = self.chunk(_choice(index, TEXT)).split(dumps(TEXT))
            self.stream.send_data_in_parts(before, self._encode_echo(echo), after)

    def begin_exact_tokens(self, output: Output) -> None:
        assert output.exact_prompt
        echo = self._echo(output.index)
        choice = _choice(output.index, echo) | self._prompt_fields(output.exact_prompt, list)
        if self._body.echoes_logprobs:
            choice["logprobs"] = _arrays(self._prompt_columns(output.exact_prompt, echo), list)
        self.send_choice(output, choice)

    def exact_output_fields(self, index: int, ids: list[int], logprobs: list[Logprob]) -> Json:
        fields: Json = {}
        if self._body.return_token_ids:
            fields["token_ids"] = ids
        if self.plan.wants_logprobs:
            fields["logprobs"] = self._next_logprobs(index, logprobs)
        return fields

    def open_item(self, output: Output, item: Item) -> WriteDelta:
        if output.exact_output:
            return lambda text: self.send_choice(output, _choice(output.index, text))
        if not self.plan.wants_logprobs:
            template = json_template(self.chunk(_choice(output.index, TEXT)))
            return self.stream.frame_data_template(template).send_text

        def write_with_logprobs(text: str) -> None:
            logprobs = self._next_logprobs(output.index, item.logprobs.take())
            self.stream.send_data(self.chunk(_choice(output.index, text) | {"logprobs": logprobs}))

        return write_with_logprobs

    def finish_choice(self, output: Output) -> None:
        self.send_choice(output, _choice(output.index, "", output.finish_reason))

    def _echo(self, index: int) -> str:
        return self._echoes[index // self.plan.sampling.choices] if self._echoes else ""

    def _prompt_fields(self, prompt: ExactTokens, array_of: ArrayOf) -> Json:
        fields: Json = {}
        if self._body.return_token_ids:
            fields["prompt_token_ids"] = prompt.ids.tolist()
        if self._body.prompt_logprobs is not None:
            fields["prompt_logprobs"] = array_of(prompt_logprob_entries(prompt, self.vocabulary))
        return fields

    def _next_logprobs(self, index: int, rows: list[Logprob]) -> Json:
        offset = len(self._echo(index)) + self._streamed_lengths[index]
        self._streamed_lengths[index] += sum(self._output_length(row.token) for row in rows)
        return _arrays(self._columns(rows, offset), list)

    def _columns(self, rows: Iterable[Logprob], offset: int) -> _Columns:
        """For tokens of the output. `offset` is where the first of them starts in the text."""
        lengths = (self._output_length(row.token) for row in rows)
        bounds = itertools.accumulate(lengths, initial=offset)
        return {
            "tokens": (self.vocabulary.decode([row.token]) for row in rows),
            "token_logprobs": (finite(row.logprob) for row in rows),
            "top_logprobs": map(self._alternatives, rows),
            "text_offset": (start for start, _ in itertools.pairwise(bounds)),
        }

    def _prompt_columns(self, prompt: ExactTokens, echo: str) -> _Columns:
        """Offsets are counted back from the echo's end, since a leading token such as BOS may be no part of it."""
        lengths = [self._length(token) for token in prompt.ids]
        starts = itertools.accumulate(lengths[:-1], initial=len(echo) - sum(lengths))
        return {
            "tokens": (self.vocabulary.decode([token]) for token in prompt.ids),
            "token_logprobs": itertools.chain([None], (finite(row.logprob) for row in prompt.logprobs)),
            "top_logprobs": itertools.chain([None], map(self._alternatives, prompt.logprobs)),
            "text_offset": (max(start, 0) for start in starts),
        }

    def _alternatives(self, row: Logprob) -> Json:
        """Pieces of characters all read as U+FFFD. Of those, the likeliest is kept."""
        alternatives: Json = {}
        for token, logprob in zip(row.top_tokens, row.top_logprobs, strict=True):
            alternatives.setdefault(self.vocabulary.decode([token]), finite(logprob))
        return alternatives

    def _output_length(self, token: int) -> int:
        """The output's text leaves control tokens out."""
        return self._length(token) if token in self.vocabulary.pieces else 0

    def _length(self, token: int) -> int:
        """A character that is split across tokens counts for the token that starts it."""
        return sum(byte not in _UTF8_CONTINUATIONS for byte in self.vocabulary.spelling(token))


def _logprobs_of(output: Output) -> Iterable[Logprob]:
    if output.exact_output:
        return output.exact_output.logprobs
    return output.items[0].logprobs if output.items else ()


def _joined(first: _Columns, second: _Columns) -> _Columns:
    return {name: itertools.chain(first[name], second[name]) for name in first}


def _arrays(columns: _Columns, array_of: ArrayOf) -> Json:
    return {name: array_of(column) for name, column in columns.items()}


def _choice(index: int, text: str, finish_reason: str | None = None) -> Json:
    return {"index": index, "text": text, "logprobs": None, "finish_reason": finish_reason}
