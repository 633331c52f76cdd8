"""The MCP servers of one response: their sessions, their lists of tools, and the items for calls to them."""

import asyncio
import functools
import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING

from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from runtime.api.responses.hosted.calls import McpCall, refusal
from runtime.api.responses.hosted.declared import ListedTool
from runtime.api.responses.hosted.history import McpItem
from runtime.api.responses.hosted.offer import Offer, usable
from runtime.api.responses.writer import ResponseWriter
from runtime.store.entries import Entry
from runtime.tools.outcome import Outcome, ToolError
from runtime.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from runtime.tools.mcp_session import McpSession


class McpServers:
    def __init__(self, offer: Offer, history: Sequence[Entry], writer: ResponseWriter, toolbox: Toolbox) -> None:
        self._declared = offer.mcp_servers
        self._listings = offer.listings(history)
        self._writer = writer
        self._toolbox = toolbox
        self._sessions: dict[str, McpSession] = {}

    @property
    def unlisted(self) -> list[str]:
        return [label for label in self._declared if label not in self._listings]

    async def list_tools(self) -> None:
        """Asks all the servers that the history has no list for at once. One that fails offers no tools."""
        async with asyncio.TaskGroup() as group:
            for label in self.unlisted:
                item = {"type": "mcp_list_tools", "id": f"mcpl_{secrets.token_hex(16)}", "server_label": label}
                index = self._writer.hold_item(item | {"tools": [], "error": None})
                self._report(index, "in_progress")
                group.create_task(self._list(label, index))
            self._writer.events.flush()

    def needs_approval(self, label: str, name: str) -> bool:
        tool = self._listings.get(label, {}).get(name)
        return tool is not None and self._declared[label].needs_approval(tool)

    def check_approved(self, request: McpItem) -> None:
        if request.server_label not in self._declared:
            label = request.server_label[:64]
            raise InvalidRequestError(f"tools: a call to {label!r} is approved, but that server is not served", "tools")

    def call(self, item_id: str, label: str, name: str, approval_request_id: str | None = None) -> McpCall:
        named = {"server_label": label, "name": name, "approval_request_id": approval_request_id}
        return McpCall(self._writer, item_id, named, functools.partial(self._call_tool, label, name))

    def close(self) -> None:
        while self._sessions:
            self._toolbox.dismiss(self._sessions.popitem()[1])

    async def _list(self, label: str, index: int) -> None:
        try:
            listed = await self._toolbox.list_mcp(self._session(label), len(self._declared))
        except ToolError as error:
            self._report(index, "failed")
            self._writer.release_item(index, {"error": str(error)[:1000]})
            return
        tools = usable(self._declared[label], [ListedTool(**tool) for tool in listed])
        self._listings[label] = {tool.name: tool for tool in tools}
        self._report(index, "completed")
        self._writer.release_item(index, {"tools": [tool.model_dump() for tool in tools]})

    def abandon_listing(self) -> None:
        """An item without an error would pass for the list of a server that has no tools."""
        for index in self._writer.held_indexes:
            self._report(index, "failed")
            self._writer.release_item(index, {"error": "the response ended before the server answered"})

    async def _call_tool(self, label: str, name: str, arguments: Json) -> Outcome:
        if name not in self._listings.get(label, {}):
            return refusal(f"{label} offers no tool named {name}")
        return await self._toolbox.call_mcp(self._session(label), name, arguments)

    def _session(self, label: str) -> "McpSession":
        if label not in self._sessions:
            server = self._declared[label]
            self._sessions[label] = self._toolbox.mcp_session(server.url, server.all_headers)
        return self._sessions[label]

    def _report(self, index: int, stage: str) -> None:
        item_id = self._writer.items[index]["id"]
        self._writer.events.emit(f"response.mcp_list_tools.{stage}", item_id=item_id, output_index=index)
