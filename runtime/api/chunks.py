"""What Chat and plain completions share: a reply's envelope, its usage, and the course of a request."""

import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from fastapi import Response
from orjson import dumps

from parsers.conversation import Json
from runtime.api.body import Shape
from runtime.api.conventions import openai_error
from runtime.generation.output import Listener, Output, Usage
from runtime.generation.plan import Plan
from runtime.generation.service import Service
from runtime.transport.exchange import Exchange
from runtime.transport.long_json import LazyArray, long_json_response
from runtime.transport.sse import EventStream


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
            "model": service.name,
        }
        if self._includes_usage:
            self._envelope["usage"] = None
        self.stream = _ChunkStream(exchange, self._envelope, self.empty_choice())
        self.flush = self.stream.flush  # type: ignore[method-assign]

    @abstractmethod
    def empty_choice(self) -> Json:
        """A chunk's choice that adds nothing."""

    @abstractmethod
    def whole_choice(self, output: Output) -> Json: ...

    @abstractmethod
    def begin_choice(self, index: int) -> None: ...

    def chunk(self, choice: Json) -> bytes:
        return dumps(self._envelope | {"choices": [choice]})

    async def send_whole(self) -> Response:
        generation = self._service.start(self.plan, Listener())
        await self._exchange.wait_for_end(generation)
        generation.raise_if_broken_off()
        choices = LazyArray(map(self.whole_choice, generation.outputs))
        reply = {"object": self.whole_object, "choices": choices, "usage": _usage(generation.usage)}
        return long_json_response(self._envelope | reply)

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
        elif self._includes_usage:
            self.stream.send_data(dumps(self._envelope | {"choices": [], "usage": _usage(generation.usage)}))
        self.stream.send_data(b"[DONE]")
        return await self.stream.close()


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.prompt_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
