"""A request's tools, sorted by who runs them, and as the model is shown them."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from parsers.conversation import Json, Tool
from parsers.errors import InvalidRequestError
from parsers.format import Format
from parsers.harmony import built_in
from runtime.api.body import Shape
from runtime.api.responses.hosted.client_tools import CLIENT_TOOLS, ClientTool
from runtime.api.responses.hosted.declared import (
    CodeInterpreterTool,
    ListedTool,
    McpTool,
    WebSearchTool,
    read_as,
    read_if_valid,
)
from runtime.api.responses.hosted.naming import browser_address, python_address
from runtime.api.responses.messages import ends_opening
from runtime.api.responses.tools import DeclaredTool, HostedTool, echo_tool, to_tools
from runtime.limits import MAX_MCP_SERVERS, MAX_NAME_LENGTH, MAX_TOOLS
from runtime.logs import notice_once
from runtime.store.entries import Entry
from runtime.tools.toolbox import Toolbox

_CALLABLE_NAME = re.compile(rf"[\w.:/-]{{1,{MAX_NAME_LENGTH}}}")
_PYTHON_FUNCTION = (
    "Runs Python code and returns what it prints, and the value of its last expression. Use it for any calculation. "
    "Variables, and files in /mnt/data, are kept from one call to the next. There is no network."
)
_CODE_PARAMETERS = {
    "type": "object",
    "properties": {"code": {"type": "string", "description": "The Python code to run."}},
    "required": ["code"],
}


class _Listing(Shape):
    server_label: str
    tools: Annotated[list[ListedTool], Field(max_length=MAX_TOOLS)]
    error: None = None


class _SearchOutput(Shape):
    tools: Annotated[list[DeclaredTool], Field(max_length=MAX_TOOLS)]


@dataclass(frozen=True, slots=True)
class OfferedTools:
    declared: Sequence[Tool]
    loaded: Sequence[Tool]
    lacks_a_listing: bool
    """Whether an MCP server has not been asked for its tools yet, or has not answered."""


class Offer:
    def __init__(self, declared: Sequence[DeclaredTool], toolbox: Toolbox, model_format: Format) -> None:
        """Refuses what is wrong with a tool that is served here. One that is not served is left out."""
        self.format = model_format
        self.mcp_servers: dict[str, McpTool] = {}
        self.python: CodeInterpreterTool | None = None
        self.browser: WebSearchTool | None = None
        self.client_tools: dict[str, ClientTool] = {}
        self._declared = declared
        self.toolbox = toolbox
        self._served: dict[int, McpTool | CodeInterpreterTool | WebSearchTool | ClientTool] = {}
        """By their index among the declared tools."""
        for index, tool in enumerate(declared):
            if isinstance(tool, HostedTool):
                self._take(tool, index)
        if self.browser and built_in.BROWSER in self.mcp_servers:
            raise InvalidRequestError(f"tools: beside web_search, no server can be named {built_in.BROWSER!r}", "tools")

    def needs_a_runner(self, history: Sequence[Entry]) -> bool:
        """An approval that comes without its server needs one too, in order to be refused."""
        ends_in_approval = bool(history) and history[-1].item["type"] == "mcp_approval_response"
        return bool(self._served) or ends_in_approval

    def echo(self) -> list[Json]:
        """Those that are served, without their secrets."""
        echoed = []
        for index, tool in enumerate(self._declared):
            if not isinstance(tool, HostedTool):
                echoed.append(echo_tool(tool))
            elif index in self._served:
                echoed.append(self._served[index].echo())
        return echoed

    def tools(self, history: Sequence[Entry]) -> OfferedTools:
        """The history has the lists of MCP servers' tools, and the tools that a search has loaded."""
        tools = list(to_tools(self._declared))
        opening = itertools.takewhile(lambda entry: not ends_opening(entry.item), history)
        tools += _loaded_tools(list(opening), tools, searches=False)
        deferred = []
        if "tool_search" in self.client_tools:
            deferred = [tool for tool in tools if tool.is_deferred]
            tools = [tool for tool in tools if not tool.is_deferred]
        tools += (tool.to_tool(deferred, "tools") for tool in self.client_tools.values())
        tools += self._browser_tools()
        tools += self._python_tools()
        listings = self.listings(history)
        tools += self._mcp_tools(listings)
        loaded = _loaded_tools(history, tools, searches="tool_search" in self.client_tools)
        return OfferedTools(tools, loaded, lacks_a_listing=len(listings) < len(self.mcp_servers))

    def listings(self, history: Sequence[Entry]) -> dict[str, dict[str, ListedTool]]:
        """The allowed tools by their names, for each of the MCP servers that the history has a list for."""
        listings = {}
        for entry in history if self.mcp_servers else ():
            listing = read_if_valid(_Listing, entry.item) if entry.item["type"] == "mcp_list_tools" else None
            if listing and (server := self.mcp_servers.get(listing.server_label)):
                listings[server.server_label] = {tool.name: tool for tool in usable(server, listing.tools)}
        return listings

    def _take(self, tool: HostedTool, index: int) -> None:
        settings = self.toolbox.settings
        place = f"tools[{index}]"
        fields = {"type": tool.type, **(tool.model_extra or {})}
        wants_search = tool.type.startswith("web_search") and fields.get("external_web_access") is not False
        if tool.type == "mcp" and settings.mcp_hosts:
            server = self._served[index] = read_as(McpTool, fields, place)
            server.check(settings.mcp_hosts, place)
            self._add_server(server, place)
        elif tool.type == "code_interpreter" and self.toolbox.has_python and not self.python:
            self.python = self._served[index] = read_as(CodeInterpreterTool, fields, place)
            self.python.check(settings.sandbox_memory_mb, place)
        elif wants_search and self.toolbox.has_browser and not self.browser:
            self.browser = self._served[index] = read_as(WebSearchTool, fields, place)
            self.browser.check(place)
        elif tool.type in CLIENT_TOOLS and not self._is_taken(tool.type):
            client_tool = read_as(ClientTool, fields, place)
            if client_tool.runs_on_client:
                self.client_tools[tool.type] = self._served[index] = client_tool
        if index not in self._served:
            notice_once(f"A request offers the hosted tool {tool.type}, which is not served and is left out")

    def _add_server(self, server: McpTool, place: str) -> None:
        label = server.server_label
        is_namespace = any(tool.type == "namespace" and getattr(tool, "name", "") == label for tool in self._declared)
        if label in self.mcp_servers or is_namespace:
            message = f"{place}.server_label: another server or a namespace is named {label!r} too"
            raise InvalidRequestError(message, f"{place}.server_label")
        if len(self.mcp_servers) == MAX_MCP_SERVERS:
            raise InvalidRequestError(f"a request may have at most {MAX_MCP_SERVERS} MCP servers", "tools")
        self.mcp_servers[label] = server

    def _is_taken(self, name: str) -> bool:
        """A request's own function keeps its name."""
        functions = (tool for tool in self._declared if tool.type in ("function", "custom"))
        return name in self.client_tools or any(getattr(tool, "name", "") == name for tool in functions)

    def _browser_tools(self) -> Iterator[Tool]:
        if not self.browser:
            return
        trained = built_in.trained_namespace(built_in.BROWSER)
        for action in trained.tools:
            namespace, name = browser_address(self.format, action.name)
            yield Tool(
                name,
                action.description,
                action.parameters,
                namespace=namespace,
                namespace_description=trained.description or "",
                kind="web_search",
            )

    def _python_tools(self) -> Iterator[Tool]:
        if not self.python:
            return
        namespace, name = python_address(self.format)
        tool = Tool(name, self.toolbox.python_instructions, namespace=namespace, kind="code_interpreter")
        if self.format.has_built_in_tools:
            tool.raw = True
            tool.description = tool.description or built_in.python_description(self.toolbox.settings.tool_seconds)
        else:
            tool.parameters = _CODE_PARAMETERS
            tool.description = tool.description or _PYTHON_FUNCTION
        yield tool

    def _mcp_tools(self, listings: dict[str, dict[str, ListedTool]]) -> Iterator[Tool]:
        for label, server in self.mcp_servers.items():
            for listed in listings.get(label, {}).values():
                yield Tool(
                    listed.name,
                    listed.description or "",
                    listed.input_schema,
                    namespace=label,
                    namespace_description=server.server_description or "",
                    kind="mcp",
                )


def usable(server: McpTool, tools: Sequence[ListedTool]) -> list[ListedTool]:
    """Those that the request allows, and whose names a model can write in a call."""
    return [tool for tool in tools if server.allows(tool) and _CALLABLE_NAME.fullmatch(tool.name)]


def _loaded_tools(history: Sequence[Entry], shown: Sequence[Tool], searches: bool) -> list[Tool]:
    """The model has read them in the search's result. Declaring them too would change the start of the prompt."""
    loaded: dict[str, Tool] = {}
    for entry in history:
        if entry.item["type"] == "additional_tools" or (searches and entry.item["type"] == "tool_search_output"):
            for tool in to_tools(read_as(_SearchOutput, entry.item, "input").tools):
                loaded[tool.qualified_name] = tool
    for tool in shown:
        loaded.pop(tool.qualified_name, None)
    return list(loaded.values())
