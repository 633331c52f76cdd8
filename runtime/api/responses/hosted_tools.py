"""The fields of the tools that the server runs. They are checked only where a flag has turned the tool on."""

from collections.abc import Collection
from typing import Literal

from pydantic import Field
from yarl import URL

from parsers.conversation import Json
from runtime.agent.history import ListedTool
from runtime.agent.hosted import McpServer
from runtime.api.body import Shape
from runtime.api.mcp_fields import ServerLabel, allowed_url, bearer_header, checked_headers
from runtime.api.unsupported import unsupported


class ToolFilter(Shape):
    tool_names: list[str] | None = None
    read_only: bool | None = None

    @property
    def is_empty(self) -> bool:
        return self.tool_names is None and self.read_only is None

    def matches(self, tool: ListedTool) -> bool:
        is_named = self.tool_names is None or tool.name in self.tool_names
        return is_named and self.read_only in (None, tool.is_read_only)


class ApprovalFilters(Shape):
    always: ToolFilter | None = None
    never: ToolFilter | None = None


class McpTool(Shape):
    server_label: ServerLabel
    server_url: str | None = Field(None, repr=False)
    server_description: str | None = None
    authorization: str | None = Field(None, repr=False)
    headers: dict[str, str] | None = Field(None, repr=False)
    allowed_tools: list[str] | ToolFilter | None = None
    require_approval: Literal["always", "never"] | ApprovalFilters | None = None

    def to_server(self, hosts: Collection[str], place: str) -> McpServer:
        if not self.server_url:
            raise unsupported(f"{place}.server_url", "a connector or a tunnel in the place of a URL")
        url = allowed_url(self.server_url, hosts, f"{place}.server_url")
        headers = checked_headers(self.headers or {}, f"{place}.headers")
        headers |= bearer_header(self.authorization, f"{place}.authorization")
        description = self.server_description or ""
        return McpServer(self.server_label, url, headers, self.allows, self.needs_approval, description)

    def allows(self, tool: ListedTool) -> bool:
        if isinstance(self.allowed_tools, list):
            return tool.name in self.allowed_tools
        return self.allowed_tools is None or self.allowed_tools.matches(tool)

    def needs_approval(self, tool: ListedTool) -> bool:
        """A tool that neither filter names needs it, and so does one that both name."""
        rule = self.require_approval
        if not isinstance(rule, ApprovalFilters):
            return rule != "never"
        if rule.always and not rule.always.is_empty and rule.always.matches(tool):
            return True
        return not (rule.never and not rule.never.is_empty and rule.never.matches(tool))

    def echo(self) -> Json:
        public = self.model_dump(exclude={"authorization", "headers"}, exclude_none=True)
        origin = URL(self.server_url or "").origin()
        return {"type": "mcp", "require_approval": "always"} | public | {"server_url": str(origin)}


class NetworkPolicy(Shape):
    type: str


class NewContainer(Shape):
    type: Literal["auto"] = "auto"
    file_ids: list[str] | None = None
    memory_limit: Literal["1g", "4g", "16g", "64g"] | None = None
    network_policy: NetworkPolicy | None = None


class CodeInterpreterTool(Shape):
    container: str | NewContainer = Field(default_factory=NewContainer)

    def check(self, memory_mb: int, place: str) -> None:
        container = self.container
        if isinstance(container, str):
            return
        if container.file_ids:
            raise unsupported(f"{place}.container.file_ids")
        if container.network_policy and container.network_policy.type != "disabled":
            raise unsupported(f"{place}.container.network_policy", "a network")
        if container.memory_limit and int(container.memory_limit.removesuffix("g")) << 10 > memory_mb:
            raise unsupported(f"{place}.container.memory_limit", f"more than --sandbox-memory-mb ({memory_mb})")

    def echo(self) -> Json:
        return {"type": "code_interpreter"} | self.model_dump(exclude_none=True)


class SearchFilters(Shape):
    allowed_domains: list[str] | None = None
    blocked_domains: list[str] | None = None


class WebSearchTool(Shape):
    type: str
    filters: SearchFilters | None = None

    def check(self, place: str) -> None:
        """The browser is another program, and follows links that only it can resolve."""
        if self.filters and (self.filters.allowed_domains or self.filters.blocked_domains):
            raise unsupported(f"{place}.filters")

    def echo(self) -> Json:
        return {"type": self.type}
