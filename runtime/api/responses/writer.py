"""The items and events that are not the model's own words: hosted calls, lists of tools, compactions, and the calls of
`shell` and its kin.

The item of a hosted call stays unfinished from when the model opens it until it has run. It holds all that the model
wrote and read, whatever `include` says, so that a client which sends it back restores the very same prompt.
"""

import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict

from parsers.browsing import page_of
from parsers.conversation import Json
from runtime.agent.compacted import Compacted
from runtime.agent.history import ListedTool
from runtime.agent.hosted import BROWSER, MCP, PYTHON
from runtime.agent.writer import HostedCall
from runtime.api.responses.approvals import approved_item_id
from runtime.api.responses.client_tools import CLIENT_TOOLS, call_fields
from runtime.api.responses.item_writer import ItemWriter, WriterOptions
from runtime.api.responses.replaced import digest_of_messages
from runtime.generation.choices.output import Item, Listener, Output, WriteDelta, ignore_delta
from runtime.generation.workers import in_worker
from runtime.prompting.sealing import COMPACTION
from runtime.responses.events import Events
from runtime.store.entries import Entry
from runtime.tools.outcome import Outcome

_DELTAS_PER_PROGRESS_EVENT = 64


class ResponseWriter(ItemWriter):
    def __init__(
        self, events: Events, options: WriterOptions, client_tools: Collection[str], entries: Sequence[Entry]
    ) -> None:
        """`entries` are the response's whole input."""
        super().__init__(events, options)
        self._client_tools = client_tools
        self._input = entries
        self._indexes: dict[HostedCall | str, int] = {}
        """Where in `items` each call is, and each MCP server's listing, by the server's label."""

    def open_item(self, output: Output, item: Item) -> WriteDelta:
        return ignore_delta if self._is_for_client_tool(item) else super().open_item(output, item)

    def close_item(self, output: Output, item: Item) -> None:
        """Arguments that don't fit a client's tool go out in a `function_call`, like those of any made-up call."""
        if item.call and self._is_for_client_tool(item):
            fields = call_fields(item.call.name, item.text) if item.complete else None
            if fields is not None:
                self._write_client_call(item.call.name, item.call_id, fields)
                return
            super().open_item(output, item)(item.text)
        super().close_item(output, item)

    def open_call(self, call: HostedCall) -> WriteDelta:
        if call.kind == MCP:
            identifier = approved_item_id(call.id) if call.approval_id else self._new_id("mcp", call.id)
            named = {"server_label": call.host, "name": call.name, "approval_request_id": call.approval_id}
            self._announce(call, "mcp_call", identifier, **named, arguments="", output=None, error=None)
            return self._delta_writer(call, "mcp_call_arguments.delta")
        if call.kind == PYTHON:
            identifier = self._new_id("ci", call.id)
            self._announce(call, "code_interpreter_call", identifier, container_id=call.host, code="", outputs=None)
            if call.is_raw:
                return self._delta_writer(call, "code_interpreter_call_code.delta")
        return ignore_delta  # Code in JSON has one delta at its end, and a browser's item needs its action first.

    def close_call(self, call: HostedCall, item: Item | None) -> None:
        if item and self._discards(item):
            if call in self._indexes:
                self._drop_item()
        elif call.kind == MCP:
            self.items[self._indexes[call]]["arguments"] = call.arguments
            self._report(self._indexes[call], "mcp_call_arguments.done", arguments=call.arguments)
        elif call.kind == PYTHON:
            self._close_code(call, self._indexes[call])
        else:
            fields = {"action": _action(call, None), "name": call.name, "arguments": call.arguments}
            self._announce(call, "web_search_call", self._new_id("ws", call.id), **fields)

    def ask_approval(self, call: HostedCall) -> None:
        request = {"type": "mcp_approval_request", "id": self._new_id("mcpr", call.id), "server_label": call.host}
        self._release_item(self._hold_item(request | {"name": call.name, "arguments": call.arguments}), {})

    def begin_run(self, call: HostedCall) -> None:
        if call.kind != MCP:
            stage = "code_interpreter_call.interpreting" if call.kind == PYTHON else "web_search_call.searching"
            self._report(self._indexes[call], stage)

    def end_run(self, call: HostedCall, outcome: Outcome) -> None:
        index = self._indexes[call]
        fields: Json = {"status": "failed" if outcome.error else "completed"}
        if call.kind == MCP or not outcome.error:  # The others have no event for a failure.
            self._report(index, f"{self.items[index]['type']}.{fields['status']}")
        if call.kind == MCP:
            fields |= {"output": None if outcome.error else outcome.text, "error": outcome.error}
        elif call.kind == BROWSER:
            result = {"type": "text_result", "snippet": outcome.text}
            if page := page_of(outcome.text):
                result |= {"title": page.title, "url": page.url}
            fields |= {"action": _action(call, result.get("url")), "results": [result]}
        else:
            fields["outputs"] = [{"type": "logs", "logs": outcome.text}] if outcome.text else []
        self._release_item(index, fields)
        self.events.flush()

    def begin_listing(self, label: str) -> None:
        item = {"type": "mcp_list_tools", "id": f"mcpl_{secrets.token_hex(16)}", "server_label": label}
        self._indexes[label] = self._hold_item(item | {"tools": [], "error": None})
        self._report(self._indexes[label], "mcp_list_tools.in_progress")

    def end_listing(self, label: str, tools: Sequence[ListedTool], error: str | None) -> None:
        self._report(self._indexes[label], "mcp_list_tools.failed" if error else "mcp_list_tools.completed")
        self._release_item(self._indexes[label], {"tools": [asdict(tool) for tool in tools], "error": error})

    def begin_compaction(self) -> Listener:
        index = self._hold_item({"type": "compaction", "id": f"cmp_{secrets.token_hex(16)}", "encrypted_content": ""})
        self.events.flush()
        if self._options.reasoning_events == "open-responses":  # That specification has no such event.
            return Listener()
        return _Progress(lambda: self._report(index, "compaction.compacting"), self.flush)

    async def end_compaction(self, compacted: Compacted) -> None:
        index, options = len(self.items) - 1, self._options

        def seal() -> str:
            digest = digest_of_messages(self._input) if index == 0 else None
            record = self._records[index] = compacted.to_record() | {"replaced_digest": digest}
            return options.sealer.seal(options.caller.owner, record, COMPACTION)

        self._release_item(index, {"encrypted_content": await in_worker(options.caller, seal)})
        self.events.flush()

    def end_loop(self) -> None:
        for index in sorted(self._held):
            item = self.items[index]
            if item["type"] == "compaction":
                self._drop_item()
            elif item["type"] == "mcp_list_tools":  # Without an error it would pass for a server that has no tools.
                self.end_listing(item["server_label"], [], "the response ended before the server answered")
            else:
                self._release_item(index, {"status": "incomplete"})

    def _is_for_client_tool(self, item: Item) -> bool:
        return item.call is not None and not item.call.namespace and item.call.name in self._client_tools

    def _write_client_call(self, kind: str, call_id: str, fields: Json) -> None:
        identifier = self._new_id(CLIENT_TOOLS[kind], call_id)
        opened: Json = {"type": f"{kind}_call", "id": identifier, "call_id": call_id, "status": "in_progress"} | fields
        commands = fields["action"]["commands"] if kind == "shell" else []
        if commands:  # They have events of their own.
            opened["action"] = fields["action"] | {"commands": []}
        index = self._hold_item(opened)
        for number, command in enumerate(commands):
            place = {"output_index": index, "command_index": number}
            self.events.emit("response.shell_call_command.added", **place, command="")
            self.events.emit("response.shell_call_command.delta", **place, delta=command)
            self.events.emit("response.shell_call_command.done", **place, command=command)
        self._release_item(index, fields | {"status": "completed"})

    def _announce(self, call: HostedCall, kind: str, identifier: str, **fields: object) -> None:
        self._indexes[call] = self._hold_item({"type": kind, "id": identifier, "status": "in_progress"} | fields)
        self._report(self._indexes[call], f"{kind}.in_progress")

    def _delta_writer(self, call: HostedCall, name: str) -> WriteDelta:
        index = self._indexes[call]
        return self.events.delta_writer(f"response.{name}", item_id=self.items[index]["id"], output_index=index)

    def _close_code(self, call: HostedCall, index: int) -> None:
        """The item keeps the arguments too, if they are more than its code."""
        item, given = self.items[index], call.parsed_arguments or {}
        has_code = isinstance(given.get("code"), str)
        item["code"] = given["code"] if has_code else ""
        if not has_code or len(given) > 1:
            item["arguments"] = call.arguments
        if item["code"] and not call.is_raw:
            self._report(index, "code_interpreter_call_code.delta", delta=item["code"])
        self._report(index, "code_interpreter_call_code.done", code=item["code"])


def _action(call: HostedCall, url: str | None) -> Json:
    """Where a link leads is known only from the page that the browser shows."""
    arguments = call.parsed_arguments or {}
    if call.name == "open":
        target = arguments.get("id")
        return {"type": "open_page", "url": url or (target if isinstance(target, str) else None)}
    if call.name == "find":
        return {"type": "find_in_page", "pattern": str(arguments.get("pattern", "")), "url": url or ""}
    query = str(arguments.get("query", ""))
    return {"type": "search", "query": query, "queries": [query]}


class _Progress(Listener):
    """Reports that a summary is being written, and nothing of what it says."""

    def __init__(self, report: Callable[[], None], flush: Callable[[], None]) -> None:
        self.flush = flush  # type: ignore[method-assign]
        self._report = report
        self._delta_count = 0

    def open_item(self, output: Output, item: Item) -> WriteDelta:
        return self._count_delta

    def _count_delta(self, text: str) -> None:
        if self._delta_count % _DELTAS_PER_PROGRESS_EVENT == 0:
            self._report()
        self._delta_count += 1
