"""A request's tools, sorted by who runs them. A hosted tool that is not served here is left out."""

from collections.abc import Sequence

from parsers.conversation import Json, Tool
from parsers.errors import InvalidRequestError
from runtime.agent.history import ToolMemory
from runtime.agent.hosted import HostedTools
from runtime.api.body import read_as
from runtime.api.responses.client_tools import CLIENT_TOOLS, ClientTool
from runtime.api.responses.hosted_tools import CodeInterpreterTool, McpTool, WebSearchTool
from runtime.api.responses.tools import DeclaredTool, HostedTool, echo_tool, to_tools
from runtime.telemetry.logs import notice_once


class Offer:
    def __init__(self, declared: Sequence[DeclaredTool], hosted: HostedTools) -> None:
        """Adds the server's tools to `hosted`, and refuses what is wrong with them."""
        self.hosted = hosted
        self.client_tools: dict[str, ClientTool] = {}
        self.container: str | None = None
        """The one that the request names."""
        self.echo: list[Json] = []
        """The tools that are served, without their secrets."""
        self._declared = declared
        for index, tool in enumerate(declared):
            if not isinstance(tool, HostedTool):
                self.echo.append(echo_tool(tool))
            elif served := self._take(tool, f"tools[{index}]"):
                self.echo.append(served.echo())
            else:
                notice_once(f"A request offers the hosted tool {tool.type}, which is not served and is left out")

    @property
    def has_tool_search(self) -> bool:
        return "tool_search" in self.client_tools

    def for_the_client(self, memory: ToolMemory) -> list[Tool]:
        """The tools that the client runs. Beside a search, a deferred one is only named, in the search's own text."""
        tools = list(to_tools(self._declared))
        deferred = []
        if self.has_tool_search:
            deferred = [tool for tool in [*tools, *memory.added.values()] if tool.is_deferred]
            tools = [tool for tool in tools if not tool.is_deferred]
        return tools + [tool.to_tool(deferred, "tools") for tool in self.client_tools.values()]

    def _take(self, tool: HostedTool, place: str) -> McpTool | CodeInterpreterTool | WebSearchTool | ClientTool | None:
        hosted, toolbox = self.hosted, self.hosted.toolbox
        fields = {"type": tool.type, **(tool.model_extra or {})}
        wants_search = tool.type.startswith("web_search") and fields.get("external_web_access") is not False
        if tool.type == "mcp" and toolbox.settings.mcp_hosts:
            server = read_as(McpTool, fields, place)
            param = f"{place}.server_label"
            if self._is_declared(server.server_label, "namespace"):
                raise InvalidRequestError(f"{param}: a namespace is named {server.server_label!r} too", param)
            hosted.add_server(server.to_server(toolbox.settings.mcp_hosts, place), param)
            return server
        if tool.type == "code_interpreter" and toolbox.has_python and not hosted.has_python:
            python = read_as(CodeInterpreterTool, fields, place)
            python.check(toolbox.settings.sandbox_memory_mb, place)
            hosted.has_python = True
            self.container = python.container if isinstance(python.container, str) else None
            return python
        if wants_search and toolbox.has_browser and not hosted.has_browser:
            search = read_as(WebSearchTool, fields, place)
            search.check(place)
            hosted.has_browser = True
            return search
        is_taken = tool.type in self.client_tools or self._is_declared(tool.type, "function", "custom")
        if tool.type in CLIENT_TOOLS and not is_taken:
            client_tool = read_as(ClientTool, fields, place)
            if client_tool.runs_on_client:
                self.client_tools[tool.type] = client_tool
                return client_tool
        return None

    def _is_declared(self, name: str, *types: str) -> bool:
        return any(tool.type in types and getattr(tool, "name", "") == name for tool in self._declared)
