"""What Chat and plain completions share: a reply's envelope, its usage, and the course of a request."""

import secrets
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from fastapi import Response
from orjson import dumps

from parsers.conversation import Json
from runtime.api.body import Shape
from runtime.api.conventions import openai_error
from runtime.engine.base import Logprob
from runtime.generation.choices.output import Listener, Output, Usage
from runtime.generation.generation import Generation
from runtime.generation.plan import Plan
from runtime.generation.service import Service
from runtime.transport.exchange import Exchange
from runtime.transport.long_json import LazyArray, long_json_response
from runtime.transport.sse import EventStream

ArrayOf = Callable[[Iterable[object]], object]
"""`list` in a chunk, and `LazyArray` in a whole reply."""


class StreamOptions(Shape):
    include_usage: bool | None = None
    """Usage comes in a last chunk with no choices."""


class _ChunkStream(EventStream):
    """Keeps alive with a chunk that adds nothing. Some clients, such as SGLang's benchmark, fail on a comment."""

    def __init__(self, exchange: Exchange, envelope: Json, empty_choice: Json) -> None:
        super().__init__(exchange)
        self._envelope = envelope
        self._empty_choice = empty_choice
        self.outputs: Sequence[Output] = ()

    def send_keep_alive(self) -> None:
        running = [output.index for output in self.outputs if output.finish_reason is None]
        if running:  # Nothing may follow a choice's finish reason.
            choice = self._empty_choice | {"index": running[0]}
            self.send_data(dumps(self._envelope | {"choices": [choice]}))


class ChunkWriter(Listener, ABC):
    id_prefix: str
    whole_object: str
    chunk_object: str

    def __init__(self, exchange: Exchange, service: Service, plan: Plan, options: StreamOptions | None) -> None:
        self._exchange = exchange
        self._service = service
        self.plan = plan
        self.vocabulary = service.vocabulary
        self._includes_usage = bool(options and options.include_usage)
        self._envelope: Json = {
            "id": f"{self.id_prefix}-{secrets.token_hex(12)}",
            "object": self.chunk_object,
            "created": int(time.time()),
            "model": plan.caller.model_name,
        }
        plan.caller.log_fields["response_id"] = self._envelope["id"]
        if self._includes_usage:
            self._envelope["usage"] = None
        self._exact_tokens_sent = Counter[int]()
        """By the choice's index."""
        self.stream = _ChunkStream(exchange, self._envelope, self.empty_choice())
        self.flush = self.stream.flush  # type: ignore[method-assign]

    @abstractmethod
    def empty_choice(self) -> Json:
        """A chunk's choice that adds nothing."""

    @abstractmethod
    def whole_choice(self, output: Output) -> Json: ...

    @abstractmethod
    def begin_choice(self, index: int) -> None: ...

    @abstractmethod
    def exact_output_fields(self, index: int, ids: list[int], logprobs: list[Logprob]) -> Json:
        """What a chunk's choice says of these tokens, which are the next ones of its exact output."""

    def reply_fields(self, outputs: Sequence[Output]) -> Json:
        """What the reply has beside its choices and usage. A stream sends it in a last chunk with no choices."""
        return {}

    def chunk(self, choice: Json) -> bytes:
        return dumps(self._envelope | {"choices": [choice]})

    def send_choice(self, output: Output, choice: Json) -> None:
        """With the exact tokens that have come since the choice's last chunk."""
        self.stream.send_data(self.chunk(choice | self._take_exact_fields(output)))

    def add_exact_tokens(self, output: Output) -> None:
        """Tokens that brought no delta, such as control tokens, get a chunk of their own."""
        if fields := self._take_exact_fields(output):
            self.stream.send_data(self.chunk(self.empty_choice() | {"index": output.index} | fields))

    def _take_exact_fields(self, output: Output) -> Json:
        drawn = output.exact_output
        sent = self._exact_tokens_sent[output.index]
        if drawn is None or len(drawn.ids) == sent:
            return {}
        self._exact_tokens_sent[output.index] = len(drawn.ids)
        return self.exact_output_fields(output.index, drawn.ids[sent:].tolist(), drawn.logprobs.take())

    async def send_whole(self) -> Response:
        generation = self._service.start(self.plan, Listener())
        await self._exchange.wait_for_end(generation)
        generation.raise_if_broken_off()
        choices = LazyArray(map(self.whole_choice, generation.outputs))
        reply = {"object": self.whole_object, "choices": choices, "usage": _usage(generation.usage)}
        return long_json_response(self._envelope | reply | self.reply_fields(generation.outputs))

    async def send_stream(self) -> Response:
        generation = self._service.start(self.plan, self)
        self.stream.outputs = generation.outputs
        for output in generation.outputs:
            self.begin_choice(output.index)
        await self.stream.follow(generation)
        if not self.stream.is_open:
            generation.raise_if_broken_off()
        if generation.error:
            self.stream.send_data(dumps(openai_error(generation.error)))
        else:
            self._send_last_chunks(generation)
        self.stream.send_data(b"[DONE]")
        return await self.stream.close()

    def _send_last_chunks(self, generation: Generation) -> None:
        if fields := self.reply_fields(generation.outputs):
            self.stream.send_data(dumps(self._envelope | {"choices": []} | fields))
        if self._includes_usage:
            self.stream.send_data(dumps(self._envelope | {"choices": [], "usage": _usage(generation.usage)}))


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.prompt_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
