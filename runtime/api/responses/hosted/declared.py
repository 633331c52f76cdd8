"""The fields of the tools that the server runs. They are checked only where a flag has turned the tool on."""

import re
from collections.abc import Collection
from typing import Annotated, Any, Literal, TypeVar

import pydantic
from pydantic import Field, StringConstraints
from yarl import URL

from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from runtime.api.body import Shape
from runtime.api.unsupported import unsupported
from runtime.hosts import is_allowed

S = TypeVar("S", bound=Shape)
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[\t -~]*")
_TRANSPORT_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "upgrade")


def read_as(shape: type[S], fields: Json, place: str) -> S:
    try:
        return shape.model_validate(fields)
    except pydantic.ValidationError as invalid:
        fault = invalid.errors(include_url=False, include_input=False)[0]
    param = f"{place}.{fault['loc'][0]}"
    raise InvalidRequestError(f"{param}: {fault['msg'][:400]}", param)


def read_if_valid(shape: type[S], fields: Any) -> S | None:
    try:
        return shape.model_validate(fields)
    except pydantic.ValidationError:
        return None


class ListedTool(Shape):
    name: str
    description: str | None = None
    input_schema: Json
    annotations: Json | None = None


class ToolFilter(Shape):
    tool_names: list[str] | None = None
    read_only: bool | None = None

    @property
    def is_empty(self) -> bool:
        return self.tool_names is None and self.read_only is None

    def matches(self, tool: ListedTool) -> bool:
        is_read_only = (tool.annotations or {}).get("readOnlyHint") is True
        is_named = self.tool_names is None or tool.name in self.tool_names
        return is_named and self.read_only in (None, is_read_only)


class ApprovalFilters(Shape):
    always: ToolFilter | None = None
    never: ToolFilter | None = None


class McpTool(Shape):
    server_label: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
    server_url: str | None = Field(None, repr=False)
    server_description: str | None = None
    authorization: str | None = Field(None, repr=False)
    headers: dict[str, str] | None = Field(None, repr=False)
    allowed_tools: list[str] | ToolFilter | None = None
    require_approval: Literal["always", "never"] | ApprovalFilters | None = None

    def check(self, hosts: Collection[str], place: str) -> None:
        """No message quotes the URL's path or a header, which may be secret."""
        param = f"{place}.server_url"
        if not self.server_url:
            raise unsupported(param, "a connector or a tunnel in the place of a URL")
        try:
            url = self.url
            is_reachable = is_allowed(url, hosts)
        except ValueError:
            raise InvalidRequestError(f"{param}: this is not a URL", param) from None
        if not is_reachable:
            message = f"{param}: it has to be an http(s) URL whose host is in this server's --mcp-host list"
            raise InvalidRequestError(message, param, "host_not_allowed")
        if self.server_label == "functions":
            raise InvalidRequestError(f"{place}.server_label: 'functions' is taken", f"{place}.server_label")
        if not _HEADER_VALUE.fullmatch(self.authorization or ""):
            raise InvalidRequestError(f"{place}.authorization: it has to be printable ASCII", f"{place}.authorization")
        for name, value in (self.headers or {}).items():
            is_valid = _HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)
            if not is_valid or name.lower() in _TRANSPORT_HEADERS:
                rule = f"each has to be printable ASCII, and none may be {', '.join(_TRANSPORT_HEADERS)}"
                raise InvalidRequestError(f"{place}.headers: {rule}", f"{place}.headers")

    @property
    def url(self) -> URL:
        return URL(self.server_url or "")

    @property
    def all_headers(self) -> dict[str, str]:
        headers = {name.lower(): value.strip() for name, value in (self.headers or {}).items()}
        if self.authorization:
            headers["authorization"] = f"Bearer {self.authorization.removeprefix('Bearer ')}".strip()
        return headers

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
        return {"type": "mcp", "require_approval": "always"} | public | {"server_url": str(self.url.origin())}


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
