"""A choice's items as the events of a Messages stream. Blocks go out one after the other, and never overlap.

Most items stream as they are written. The exception comes from the signature, which ends a thinking block and carries
the exact ids of the calls after it. Those calls, and text that leads up to them, are therefore *held* until the reply
is over. Anthropic sends a call's input in bulk too. Any other item, and a call that the client wants eagerly, ends the
wait: the thinking is then signed without the ids, which only the call record still has.
"""

from collections.abc import Callable, Collection

from fastapi import Response
from orjson import dumps

from parsers.conversation import Json
from runtime.api.messages.conventions import anthropic_error
from runtime.api.messages.reply import Reply, empty_block
from runtime.api.messages.tool_input import InputStream, input_json
from runtime.generation.generation import Generation
from runtime.generation.output import Item, Listener, Output, WriteDelta, ignore_delta
from runtime.json_template import TEXT, json_template
from runtime.transport.exchange import Exchange
from runtime.transport.sse import EventStream

_DELTAS = {
    "reasoning": {"type": "thinking_delta", "thinking": TEXT},
    "text": {"type": "text_delta", "text": TEXT},
    "call": {"type": "input_json_delta", "partial_json": TEXT},
}


class MessageStream(EventStream):
    opening_message: Callable[[], Json]
    """Asked only as the stream opens. By then the engine has usually said how much of the prompt was cached."""

    def emit(self, name: str, /, **fields: object) -> None:
        self.send(name, dumps({"type": name} | fields))

    def send_keep_alive(self) -> None:
        self.emit("ping")

    async def open(self) -> None:
        gathered = self._pieces.copy()
        self._pieces.clear()
        self.emit("message_start", message=self.opening_message())
        self._pieces += gathered
        await super().open()


class MessageWriter(Listener):
    def __init__(self, exchange: Exchange, reply: Reply, eager_tools: Collection[str]) -> None:
        self._stream = MessageStream(exchange)
        self.flush = self._stream.flush  # type: ignore[method-assign]
        self._reply = reply
        self._eager_tools = eager_tools
        self._index = -1
        """That of the latest block."""
        self._input = InputStream()
        """That of the latest call that was not held."""
        self._unsigned: Item | None = None
        """The thinking whose block is still open, though its text has ended."""
        self._held: list[Item] = []
        self._ended: Output | None = None

    async def send_stream(self, generation: Generation) -> Response:
        stream, reply, usage = self._stream, self._reply, generation.usage
        stream.opening_message = lambda: reply.opening(usage)
        await stream.follow(generation)
        if not stream.is_open:
            generation.raise_if_broken_off()
        if generation.error:
            stream.send("error", dumps(anthropic_error(generation.error)))
        else:
            stream.emit("message_delta", delta=reply.ending(generation.outputs[0]), usage=reply.usage(usage))
            stream.emit("message_stop")
        return await stream.close()

    def open_item(self, output: Output, item: Item) -> WriteDelta:
        if not self._reply.shows(item):
            return ignore_delta
        if self._unsigned and self._can_wait(item):
            self._held.append(item)
            return ignore_delta
        self._sign_and_release()
        self._start_block(item)
        if item.kind == "reasoning" and self._reply.omits_thinking_text:
            return ignore_delta
        return self._input_writer() if item.call else self._delta_writer(item.kind)

    def close_item(self, output: Output, item: Item) -> None:
        if self._held or not self._reply.shows(item):
            return
        if item.kind == "reasoning":
            self._unsigned = item
            return
        if item.call:
            self._delta_writer("call")(self._input.finish(item.text))
        self._stop_block()

    def finish_choice(self, output: Output) -> None:
        self._ended = output

    def end_generation(self) -> None:
        self._sign_and_release()

    def _can_wait(self, item: Item) -> bool:
        if item.call:
            return item.call.name not in self._eager_tools
        return item.is_preamble

    def _sign_and_release(self) -> None:
        if self._unsigned is None:
            return
        delta = {"type": "signature_delta", "signature": self._reply.signature(self._unsigned, self._ended)}
        self._stream.emit("content_block_delta", index=self._index, delta=delta)
        self._stop_block()
        for item in self._held:
            self._start_block(item)
            self._delta_writer(item.kind)(input_json(item.text) if item.call else item.text)
            self._stop_block()
        self._unsigned = None
        self._held.clear()

    def _start_block(self, item: Item) -> None:
        self._index += 1
        self._stream.emit("content_block_start", index=self._index, content_block=empty_block(item))

    def _stop_block(self) -> None:
        self._stream.emit("content_block_stop", index=self._index)

    def _delta_writer(self, kind: str) -> WriteDelta:
        name = "content_block_delta"
        template = json_template(dumps({"type": name, "index": self._index, "delta": _DELTAS[kind]}))
        return self._stream.frame_template(name, template).send_text

    def _input_writer(self) -> WriteDelta:
        self._input = InputStream()
        feed = self._input.feed
        write_delta = self._delta_writer("call")

        def write(text: str) -> None:
            if passed_on := feed(text):
                write_delta(passed_on)

        return write
