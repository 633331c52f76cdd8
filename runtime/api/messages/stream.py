"""A message as a stream of events. Blocks go out one after the other, and never overlap.

Most items stream as they are written. The exception comes from the signature, which ends a thinking block and carries
the exact ids of the calls after it. Those calls, and text that leads up to them, are therefore *held* until the reply
is over. Anthropic sends a call's input in bulk too. Any other item, and a call that the client wants eagerly, ends the
wait: the thinking is then signed without the ids, which only the call record still has.
"""

from collections.abc import Callable, Collection

from fastapi import Response
from orjson import dumps

from parsers.conversation import Json
from parsers.events import Citation
from runtime.agent.loop import AgentLoop
from runtime.agent.writer import HostedCall
from runtime.api.messages.conventions import anthropic_error
from runtime.api.messages.tool_input import InputStream
from runtime.api.messages.writer import MessageSetting, MessageWriter, citation_fields, empty_block
from runtime.generation.choices.output import Item, Output, WriteDelta, ignore_delta
from runtime.json_template import TEXT, json_template
from runtime.transport.exchange import Exchange
from runtime.transport.sse import EventStream

_DELTAS = {
    "reasoning": {"type": "thinking_delta", "thinking": TEXT},
    "text": {"type": "text_delta", "text": TEXT},
    "call": {"type": "input_json_delta", "partial_json": TEXT},
}


class MessageStream(EventStream):
    _opening_message: Callable[[], Json]

    async def follow_with_opening(self, loop: AgentLoop, opening_message: Callable[[], Json]) -> None:
        """`opening_message` is called as the stream opens, when the engine has usually said how much was cached."""
        self._opening_message = opening_message
        try:
            await self.follow(loop)
        finally:
            del self._opening_message  # It refers to the writer, and that cycle would keep the whole request.

    def emit(self, name: str, /, **fields: object) -> None:
        self.send(name, dumps({"type": name} | fields))

    def send_keep_alive(self) -> None:
        self.emit("ping")

    async def open(self) -> None:
        gathered = self._pieces.copy()
        self._pieces.clear()
        self.emit("message_start", message=self._opening_message())
        self._pieces += gathered
        await super().open()


class StreamWriter(MessageWriter):
    def __init__(self, setting: MessageSetting, exchange: Exchange, eager_tools: Collection[str]) -> None:
        super().__init__(setting)
        self._stream = MessageStream(exchange)
        self.flush = self._stream.flush  # type: ignore[method-assign]
        self._eager_tools = eager_tools
        self._index = -1
        """The index of the latest block."""
        self._input = InputStream()
        """The input of the latest call that is streamed as it is written."""
        self._unsigned: Item | None = None
        """The thinking whose block is still open, though its text has ended."""
        self._held: list[Item | HostedCall] = []

    async def send_stream(self, loop: AgentLoop) -> Response:
        stream = self._stream
        await stream.follow_with_opening(loop, lambda: self._opening(loop))
        if not stream.is_open:
            loop.raise_if_broken_off()
        await loop.ended  # A loop that has just been cancelled has yet to wind up.
        if loop.error:
            stream.send("error", dumps(anthropic_error(loop.error)))
        else:
            stream.emit("message_delta", delta=self._ending(loop), usage=self._usage(loop), **self._applied_edits())
            stream.emit("message_stop")
        return await stream.close()

    def open_item(self, output: Output, item: Item) -> WriteDelta:
        if not self._shows(item):
            return ignore_delta
        if self._unsigned and self._can_wait(item):
            self._held.append(item)
            return ignore_delta
        self._sign_and_release()
        self._start_block(empty_block(item))
        if item.kind == "reasoning" and self._omits_thinking_text:
            return ignore_delta
        return self._input_writer() if item.call else self._delta_writer(item.kind)

    def cite(self, output: Output, item: Item, citation: Citation) -> None:
        for fields in citation_fields(citation) if not self._held else ():
            self._send_delta({"type": "citations_delta", "citation": fields})

    def close_item(self, output: Output, item: Item) -> None:
        if self._held or not self._shows(item):
            return
        if item.kind == "reasoning":
            self._unsigned = item
            return
        if item.call:
            self._delta_writer("call")(self._input.finish(item.text))
        self._stop_block()

    def close_call(self, call: HostedCall, item: Item | None) -> None:
        if self._unsigned:
            self._held.append(call)
        else:
            self._write_item(call)

    def end_generation(self) -> None:
        self._sign_and_release()

    def _can_wait(self, item: Item) -> bool:
        if item.call:
            return item.call.name not in self._eager_tools
        return item.is_preamble

    def _sign_and_release(self) -> None:
        if self._unsigned is None:
            return
        self._send_delta({"type": "signature_delta", "signature": self._signature(self._unsigned, carries_ids=True)})
        self._stop_block()
        for item in self._held:
            self._write_item(item)
        self._unsigned = None
        self._held.clear()

    def _write(self, block: Json, tool_input: str | None = None) -> None:
        if block["type"] == "text":
            self._start_block({"type": "text", "text": ""})
            self._delta_writer("text")(block["text"])
            for fields in block.get("citations", ()):
                self._send_delta({"type": "citations_delta", "citation": fields})
        elif block["type"] == "compaction":
            self._start_block({"type": "compaction", "content": None, "encrypted_content": None})
            self._send_delta(block | {"type": "compaction_delta"})
        else:
            self._start_block(block)
        if tool_input is not None:
            self._delta_writer("call")(tool_input)
        self._stop_block()

    def _start_block(self, block: Json) -> None:
        self._index += 1
        self._stream.emit("content_block_start", index=self._index, content_block=block)

    def _send_delta(self, delta: Json) -> None:
        self._stream.emit("content_block_delta", index=self._index, delta=delta)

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
