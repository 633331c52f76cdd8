"""The tools that the operator has turned on, and the one way in which each call is limited and counted."""

import asyncio
import importlib
from collections.abc import Awaitable, Coroutine, Mapping
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

from yarl import URL

from parsers.conversation import Json
from runtime.limits import MAX_MCP_LISTING_SECONDS, MAX_MCP_REPLY_BYTES
from runtime.settings import Settings
from runtime.telemetry.metrics import Metrics
from runtime.tenants.tenant import Tenant
from runtime.tools.outcome import Outcome, ToolError, shortened
from runtime.tools.pool import private_key
from runtime.tools.sandbox.container import GRACE_SECONDS, START_SECONDS
from runtime.tools.sandbox.containers import Containers

if TYPE_CHECKING:
    from runtime.tools.mcp_session import McpSession
    from runtime.tools.tool_servers import ToolServer, ToolServers


T = TypeVar("T")


class Toolbox:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        """It has no tools until `open` has been awaited."""
        self.settings = settings
        self._metrics = metrics
        self._containers: Containers | None = None
        self._servers: ToolServers | None = None
        self._farewells: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        """Raises `StartupError` if there is to be a sandbox, and it can't isolate."""
        settings = self.settings
        if settings.python_sandbox:
            self._containers = await Containers.open(settings)
            self._metrics.count_containers = self._containers.pool.__len__
        if settings.mcp_hosts or settings.tool_servers:
            await asyncio.to_thread(_load_mcp)
        if settings.tool_servers:
            from runtime.tools.tool_servers import ToolServers

            self._servers = ToolServers(settings.tool_idle_seconds, settings.sandbox_key)
            await self._servers.find(settings.tool_servers)

    async def close(self) -> None:
        if self._containers:
            await self._containers.pool.close()
        if self._servers:
            await self._servers.close()
        await asyncio.gather(*self._farewells)

    @property
    def has_browser(self) -> bool:
        return bool(self._servers and self._servers.browser)

    @property
    def has_python(self) -> bool:
        return bool(self._containers or self._python_server)

    @property
    def python_instructions(self) -> str:
        """What a tool server says of its Python. gpt-oss's reference one says that it keeps no state."""
        return self._python_server.instructions if self._python_server else ""

    def has_lost_container(self, owner: str, container_id: str) -> bool:
        """A tool server doesn't tell, and one of its containers may have been used through another replica."""
        return self._containers is not None and private_key(owner, container_id) not in self._containers.pool

    async def run_python(self, tenant: Tenant, container_id: str, code: str) -> Outcome:
        key = private_key(tenant.owner, container_id)
        if self._containers:
            return await self._attempt("python", self._containers.run(key, code, tenant.weight))
        assert self._python_server
        seconds = self.settings.tool_seconds + GRACE_SECONDS + START_SECONDS  # Its own limit should come first.
        call = self._python_server.call(key, "python", {"code": code}, seconds, tenant.weight)
        return await self._attempt("python", call)

    async def browse(self, tenant: Tenant, session_name: str, action: str, arguments: Json) -> Outcome:
        assert self._servers and self._servers.browser
        key = private_key(tenant.owner, session_name)
        call = self._servers.browser.call(key, action, arguments, self.settings.tool_seconds, tenant.weight)
        return await self._attempt("browser", call)

    def mcp_session(self, url: URL, headers: Mapping[str, str]) -> "McpSession":
        """The caller has to hand the session to `dismiss` in the end."""
        from runtime.tools.mcp_session import McpSession

        return McpSession(url, self.settings.mcp_hosts, headers)

    async def call_mcp(self, session: "McpSession", name: str, arguments: Json) -> Outcome:
        return await self._attempt("mcp", session.call(name, arguments, self.settings.tool_seconds))

    async def list_mcp(self, session: "McpSession", server_count: int) -> list[Json]:
        """Raises `ToolError`. A request's servers have equal shares of one limit, so none can crowd out another."""
        seconds = min(self.settings.tool_seconds, MAX_MCP_LISTING_SECONDS)
        listing = await self._counted("mcp_list", session.list_tools(seconds, MAX_MCP_REPLY_BYTES // server_count))
        return listing.tools

    def dismiss(self, session: "McpSession") -> None:
        """Closes it without keeping the response waiting."""
        farewell = asyncio.create_task(session.close())
        self._farewells.add(farewell)
        farewell.add_done_callback(self._farewells.discard)

    @property
    def _python_server(self) -> "ToolServer | None":
        return self._servers.python if self._servers and not self._containers else None

    async def _attempt(self, tool: str, call: Coroutine[Any, Any, str]) -> Outcome:
        max_characters = self.settings.tool_output_characters
        try:
            return Outcome(shortened(await self._counted(tool, call), max_characters))
        except ToolError as error:
            return error.to_outcome(max_characters)

    async def _counted(self, tool: str, work: Awaitable[T]) -> T:
        started = monotonic()
        self._metrics.tool_runs[tool] += 1
        try:
            return await work
        except ToolError:
            self._metrics.tool_failures[tool] += 1
            raise
        finally:
            self._metrics.tool_seconds[tool] += monotonic() - started


def _load_mcp() -> None:
    importlib.import_module("runtime.tools.mcp_session")
    importlib.import_module("runtime.tools.guard").tls_context()
