"""A choice's text as completion chunks, or as a whole completion."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence

from orjson import dumps

from parsers.conversation import Json
from runtime.api.chunks import ChunkWriter
from runtime.api.completions.request import CompletionRequest
from runtime.api.details import finite
from runtime.engine.base import Logprob
from runtime.generation.output import Item, Output, WriteDelta
from runtime.generation.plan import Plan
from runtime.generation.service import Service
from runtime.json_template import TEXT, json_template
from runtime.transport.exchange import Exchange
from runtime.transport.long_json import LazyArray

_UTF8_CONTINUATIONS = range(0x80, 0xC0)


class CompletionWriter(ChunkWriter):
    id_prefix = "cmpl"
    whole_object = "text_completion"
    chunk_object = "text_completion"

    def __init__(
        self, exchange: Exchange, service: Service, plan: Plan, body: CompletionRequest, echoes: Sequence[str] | None
    ) -> None:
        """`echoes` has each prompt as text."""
        super().__init__(exchange, service, plan, body.stream_options)
        self._echoes = echoes
        self._encode_echo = functools.cache(dumps)  # A prompt's choices share one copy.

    def whole_choice(self, output: Output) -> Json:
        logprobs = None
        if self.plan.wants_logprobs:
            table = output.items[0].logprobs if output.items else ()
            logprobs = {name: LazyArray(column) for name, column in self._logprob_columns(table, 0).items()}
        return _choice(output.index, self._echo(output.index) + output.text_of("text"), logprobs, output.finish_reason)

    def empty_choice(self) -> Json:
        return _choice(0, "")

    def begin_choice(self, index: int) -> None:
        if echo := self._echo(index):
            before, after = self.chunk(_choice(index, TEXT)).split(dumps(TEXT))
            self.stream.send_data_in_parts(before, self._encode_echo(echo), after)

    def open_item(self, output: Output, item: Item) -> WriteDelta:
        write = self.stream.send_data
        if not self.plan.wants_logprobs:
            template = json_template(self.chunk(_choice(output.index, TEXT)))
            return lambda text: write(template % dumps(text))
        offset = 0

        def write_with_logprobs(text: str) -> None:
            nonlocal offset
            rows = item.logprobs.take()
            logprobs = {name: list(column) for name, column in self._logprob_columns(rows, offset).items()}
            write(self.chunk(_choice(output.index, text, logprobs)))
            offset += sum(map(self._length, rows))

        return write_with_logprobs

    def finish_choice(self, output: Output) -> None:
        self.stream.send_data(self.chunk(_choice(output.index, "", None, output.finish_reason)))

    def _echo(self, index: int) -> str:
        return self._echoes[index // self.plan.sampling.choices] if self._echoes else ""

    def _logprob_columns(self, rows: Iterable[Logprob], offset: int) -> dict[str, Iterator[object]]:
        """`offset` is where the first row's token starts in the text."""
        decode = self.vocabulary.decode

        def alternatives(row: Logprob) -> Json:
            return {
                decode([token]): finite(value) for token, value in zip(row.top_tokens, row.top_logprobs, strict=True)
            }

        bounds = itertools.accumulate(map(self._length, rows), initial=offset)
        return {
            "tokens": (decode([row.token]) for row in rows),
            "token_logprobs": (finite(row.logprob) for row in rows),
            "top_logprobs": map(alternatives, rows),
            "text_offset": (start for start, _ in itertools.pairwise(bounds)),
        }

    def _length(self, logprob: Logprob) -> int:
        """A character that is split across tokens counts for the token that starts it."""
        return sum(byte not in _UTF8_CONTINUATIONS for byte in self.vocabulary.spelling(logprob.token))


def _choice(index: int, text: str, logprobs: Json | None = None, finish_reason: str | None = None) -> Json:
    return {"index": index, "text": text, "logprobs": logprobs, "finish_reason": finish_reason}
