"""Stands between one generation and the response's writer, and writes the calls that have an item of their own."""

from collections.abc import Callable
from dataclasses import dataclass

from parsers.conversation import Json
from parsers.events import Citation
from parsers.harmony.built_in import BROWSER
from runtime.api.responses.hosted.built_ins import Browser, Notebook
from runtime.api.responses.hosted.calls import ServerCall, json_object
from runtime.api.responses.hosted.client_tools import CLIENT_TOOLS, call_fields
from runtime.api.responses.hosted.mcp_servers import McpServers
from runtime.api.responses.hosted.naming import browser_address, id_ending, python_address
from runtime.api.responses.hosted.offer import Offer
from runtime.api.responses.writer import ResponseWriter
from runtime.generation.output import Item, Listener, Output, WriteDelta, ignore_delta


@dataclass(frozen=True, slots=True)
class Backends:
    mcp: McpServers
    notebook: Notebook | None
    browser: Browser | None


class CallListener(Listener):
    def __init__(self, writer: ResponseWriter, offer: Offer, backends: Backends, calls_left: int) -> None:
        self.flush = writer.flush  # type: ignore[method-assign]
        self.server_calls: list[ServerCall] = []
        """Those that are to be run."""
        self.calls_left = calls_left
        """A call to the server's tools past this limit is left out of the response."""
        self.needs_client = False
        """Whether the client has to run or approve a call before the model can go on."""
        self._writer = writer
        self._offer = offer
        self._backends = backends
        self._call_count = 0
        self._id_ending = ""
        """That of the open item."""
        self._close: Callable[[Output, Item], None] | None = None
        """What closes the open item, unless that is left out."""

    def open_item(self, output: Output, item: Item) -> WriteDelta:
        if self._writer.has_stopped:
            return ignore_delta
        self._close = self._writer.close_item
        self._id_ending = id_ending(item.call_id, self._call_count)
        if item.call is None:
            return self._writer.open_item(output, item, self._id_ending)
        call = self._server_call(item)
        if call and not self.calls_left:
            self._close = None
            return ignore_delta
        self._call_count += 1
        if call is None:
            self.needs_client = True
            if item.call.namespace or item.call.name not in self._offer.client_tools:
                return self._writer.open_item(output, item, self._id_ending)
            self._close = self._write_client_call
            return ignore_delta
        self.calls_left -= 1
        if self._backends.mcp.needs_approval(item.call.namespace or "", item.call.name):
            self._close = self._ask_for_approval
            return ignore_delta
        self.server_calls.append(call)
        self._close = self._close_server_call
        return call.open()

    def cite(self, output: Output, item: Item, citation: Citation) -> None:
        self._writer.cite(output, item, citation)

    def close_item(self, output: Output, item: Item) -> None:
        close = self._close
        self._close = None
        if close:
            close(output, item)

    def finish_choice(self, output: Output) -> None:
        self._writer.finish_choice(output)

    def end_generation(self) -> None:
        self._writer.end_generation()

    def _server_call(self, item: Item) -> ServerCall | None:
        """A made-up tool of an MCP server or the browser is one too, so that the model reads of its mistake."""
        assert item.call
        backends, model_format = self._backends, self._offer.format
        address = item.call.namespace, item.call.name
        action = item.call.name.removeprefix(f"{BROWSER}.")
        if item.call.namespace in self._offer.mcp_servers:
            return backends.mcp.call(f"mcp_{self._id_ending}", item.call.namespace, item.call.name)
        if backends.notebook and address == python_address(model_format):
            return backends.notebook.call(f"ci_{self._id_ending}", item.call.raw)
        if backends.browser and address == browser_address(model_format, action):
            return backends.browser.call(f"ws_{self._id_ending}", action)
        return None

    def _close_server_call(self, output: Output, item: Item) -> None:
        if self._writer.discards(item):
            self.server_calls.pop().discard()
        else:
            self.server_calls[-1].close(item.text)

    def _ask_for_approval(self, output: Output, item: Item) -> None:
        """Nobody is asked about a call that can't be run."""
        assert item.call
        if item.complete and json_object(item.text) is not None:
            self.needs_client = True
            named = {"server_label": item.call.namespace, "name": item.call.name, "arguments": item.text}
            index = self._writer.hold_item({"type": "mcp_approval_request", "id": f"mcpr_{self._id_ending}"} | named)
            self._writer.release_item(index, {})
            return
        call = self._server_call(item)
        assert call
        self.server_calls.append(call)
        call.open()(item.text)
        self._close_server_call(output, item)

    def _write_client_call(self, output: Output, item: Item) -> None:
        """Arguments that don't fit the tool's item go out in a `function_call`, like those of any made-up call."""
        assert item.call
        kind = item.call.name
        fields = call_fields(kind, item.text) if item.complete else None
        if fields is None:
            self._writer.open_item(output, item, self._id_ending)(item.text)
            self._writer.close_item(output, item)
            return
        identifier = f"{CLIENT_TOOLS[kind][0]}_{self._id_ending}"
        opened: Json = {"type": f"{kind}_call", "id": identifier, "call_id": item.call_id, "status": "in_progress"}
        opened |= fields
        commands = fields["action"]["commands"] if kind == "shell" else []
        if commands:  # They have events of their own.
            opened["action"] = fields["action"] | {"commands": []}
        index = self._writer.hold_item(opened)
        emit = self._writer.events.emit
        for number, command in enumerate(commands):
            place = {"output_index": index, "command_index": number}
            emit("response.shell_call_command.added", **place, command="")
            emit("response.shell_call_command.delta", **place, delta=command)
            emit("response.shell_call_command.done", **place, command=command)
        self._writer.release_item(index, fields | {"status": "completed"})
