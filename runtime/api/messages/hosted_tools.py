"""The tools of a request that the server runs. Their fields are checked only where a flag has turned the tool on."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from parsers.errors import InvalidRequestError
from runtime.agent.history import ListedTool
from runtime.agent.hosted import HostedTools, McpServer
from runtime.api.body import Shape, read_as
from runtime.api.mcp_fields import ServerLabel, allowed_url, bearer_header
from runtime.api.messages.tools import ToolDefinition
from runtime.api.unsupported import unsupported
from runtime.limits import MAX_TOOLS
from runtime.telemetry.logs import notice_once


class ToolConfiguration(Shape):
    enabled: bool | None = None
    allowed_tools: list[str] | None = None


class McpServerDefinition(Shape):
    type: Literal["url"] = "url"
    name: ServerLabel
    url: str = Field(repr=False, description="Its host has to be among the server's --mcp-host.")
    authorization_token: str | None = Field(None, repr=False)
    tool_configuration: ToolConfiguration | None = Field(None, description="The earlier form of an `mcp_toolset`.")


class _Switch(Shape):
    enabled: bool | None = None


class _McpToolset(Shape):
    mcp_server_name: str
    default_config: _Switch | None = None
    configs: dict[str, _Switch] | None = None
    tools: Annotated[list[ListedTool], Field(max_length=MAX_TOOLS)] | None = None

    def enables(self, name: str) -> bool:
        switches = (self.configs or {}).get(name), self.default_config
        return next((switch.enabled for switch in switches if switch and switch.enabled is not None), True)


class _WebSearch(Shape):
    max_uses: Annotated[int, Field(ge=1)] | None = None
    allowed_domains: list[str] | None = None
    blocked_domains: list[str] | None = None


def add_hosted_tools(
    hosted: HostedTools, definitions: Sequence[ToolDefinition], servers: Sequence[McpServerDefinition]
) -> dict[str, list[ListedTool]]:
    """Returns the listings that the request pins, by their servers' names."""
    toolsets: dict[str, _McpToolset] = {}
    for index, definition in enumerate(definitions):
        place, fields = f"tools[{index}]", definition.model_extra or {}
        if definition.family == "web_search" and hosted.toolbox.has_browser:
            _add_search(hosted, read_as(_WebSearch, fields, place), place)
        elif definition.family == "code_execution" and hosted.toolbox.has_python:
            hosted.has_python = True
        elif definition.type == "mcp_toolset" and hosted.toolbox.settings.mcp_hosts:
            toolset = read_as(_McpToolset, fields, place)
            if all(server.name != toolset.mcp_server_name for server in servers):
                param = f"{place}.mcp_server_name"
                raise InvalidRequestError(f"{param}: mcp_servers has no server of that name", param)
            toolsets[toolset.mcp_server_name] = toolset
        elif not definition.runs_on_client:
            notice_once(
                f"A request offers the tool type {definition.family[:64]!r}, which is not served and is left out"
            )
    for index, server in enumerate(servers):
        _add_server(hosted, server, toolsets.get(server.name), f"mcp_servers[{index}]")
    return {name: toolset.tools for name, toolset in toolsets.items() if toolset.tools is not None}


def _add_search(hosted: HostedTools, search: _WebSearch, place: str) -> None:
    """The browser is another program, and follows links that only it can resolve. So no domain can be kept out."""
    if search.allowed_domains or search.blocked_domains:
        raise unsupported(f"{place}.{'allowed' if search.allowed_domains else 'blocked'}_domains")
    hosted.has_browser = True
    hosted.most_searches = search.max_uses


def _add_server(hosted: HostedTools, server: McpServerDefinition, toolset: _McpToolset | None, place: str) -> None:
    configured = server.tool_configuration or ToolConfiguration()
    url = allowed_url(server.url, hosted.toolbox.settings.mcp_hosts, f"{place}.url")
    headers = bearer_header(server.authorization_token, f"{place}.authorization_token")

    def allows(tool: ListedTool) -> bool:
        is_named = configured.allowed_tools is None or tool.name in configured.allowed_tools
        return is_named and (toolset is None or toolset.enables(tool.name))

    if configured.enabled is not False:  # No block can say that a listing failed, so that refuses the request.
        hosted.add_server(McpServer(server.name, url, headers, allows, is_optional=False), f"{place}.name")
