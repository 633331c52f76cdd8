import itertools
from collections.abc import Sequence

from orjson import dumps

from parsers.conversation import Json
from runtime.api.chunks import ChunkWriter
from runtime.api.completions.request import CompletionRequest
from runtime.api.details import finite
from runtime.api.exchange import Exchange
from runtime.api.frames import TEXT, frame_template
from runtime.engine.base import Logprob
from runtime.generation.output import Item, Output, WriteDelta
from runtime.generation.plan import Plan
from runtime.generation.service import Service


class CompletionWriter(ChunkWriter):
    id_prefix, whole_object, chunk_object = "cmpl", "text_completion", "text_completion"

    def __init__(self, exchange: Exchange, service: Service, plan: Plan, body: CompletionRequest) -> None:
        super().__init__(exchange, service, plan, body.stream_options)
        self._echoes = body.prompts if body.echo else None

    def whole_choice(self, output: Output) -> Json:
        logprobs = self._logprobs([logprob for item in output.items for logprob in item.logprobs], 0)
        return _choice(output.index, self._echo(output.index) + output.text_of("text"), logprobs, output.finish_reason)

    def begin_choice(self, index: int) -> None:
        if echo := self._echo(index):
            self.stream.write(self.chunk(_choice(index, echo)))

    def open_item(self, output: Output, item: Item) -> WriteDelta:
        write, template, offset = self.stream.write, frame_template(self.chunk(_choice(output.index, TEXT))), 0

        def write_with_logprobs(text: str) -> None:
            nonlocal offset
            logprobs = item.unsent_logprobs()
            write(self.chunk(_choice(output.index, text, self._logprobs(logprobs, offset))))
            offset += sum(map(self._length, logprobs))

        return write_with_logprobs if self.plan.wants_logprobs else lambda text: write(template % dumps(text))

    def finish_choice(self, output: Output) -> None:
        self.stream.write(self.chunk(_choice(output.index, "", None, output.finish_reason)))

    def _echo(self, index: int) -> str:
        prompt = self._echoes[index // self.plan.sampling.choices] if self._echoes else ""
        return prompt if isinstance(prompt, str) else self.vocabulary.decode(prompt)

    def _logprobs(self, logprobs: Sequence[Logprob], offset: int) -> Json | None:
        if not self.plan.wants_logprobs:
            return None
        decode = self.vocabulary.decode
        return {
            "tokens": [decode([each.token]) for each in logprobs],
            "token_logprobs": [finite(each.logprob) for each in logprobs],
            "top_logprobs": [{decode([token]): finite(value) for token, value in each.top} for each in logprobs],
            "text_offset": list(itertools.accumulate(map(self._length, logprobs), initial=offset))[:-1],
        }

    def _length(self, logprob: Logprob) -> int:
        """A character that is split across tokens counts for the token that starts it."""
        return sum(byte >> 6 != 0b10 for byte in self.vocabulary.spelling(logprob.token))


def _choice(index: int, text: str, logprobs: Json | None = None, finish_reason: str | None = None) -> Json:
    return {"index": index, "text": text, "logprobs": logprobs, "finish_reason": finish_reason}
