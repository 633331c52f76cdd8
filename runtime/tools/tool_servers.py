"""The operator's MCP servers (`--tool-server`), which stand behind `web_search` and `code_interpreter`.

Each is asked what it offers, again and again until it answers. From then on it counts as there, so that prompts don't
change while it restarts: a call to it then fails, and the model reads why.

The sandbox's key goes only to a server that asks for a key or offers Python, so a browser never learns it.
"""

import asyncio
import functools
from collections.abc import Sequence

from yarl import URL

from parsers.conversation import Json
from runtime.limits import MAX_TOOL_SERVER_SESSIONS
from runtime.telemetry.logs import log
from runtime.tools.mcp_session import Listing, McpSession
from runtime.tools.outcome import ToolError
from runtime.tools.pool import Pool

RETRY_SECONDS = 2
_LISTING_SECONDS = 10
_START_WAIT_SECONDS = 3
_BROWSER_TOOLS = {"search", "open", "find"}


class ToolServer:
    def __init__(self, url: URL, instructions: str, idle_seconds: float, key: str | None = None) -> None:
        self.instructions = instructions
        self.sessions: Pool[McpSession] = Pool(MAX_TOOL_SERVER_SESSIONS, idle_seconds)
        """Sessions stay open between responses, because a server may keep pages or variables for each session."""
        self._new_session = functools.partial(_session, url, key)

    async def call(self, key: str, name: str, arguments: Json, seconds: float, weight: float) -> str:
        async with self.sessions.use(key, self._new_session, weight) as session:
            return await session.call(name, arguments, seconds, client_id=key)


class ToolServers:
    def __init__(self, idle_seconds: float, sandbox_key: str | None) -> None:
        self.browser: ToolServer | None = None
        self.python: ToolServer | None = None
        self._idle_seconds = idle_seconds
        self._sandbox_key = sandbox_key
        self._searches: list[asyncio.Task[None]] = []

    async def find(self, urls: Sequence[str]) -> None:
        """Waits a moment for their first answers, and goes on asking in the background."""
        first_tries = [asyncio.Event() for _ in urls]
        for url, tried in zip(urls, first_tries, strict=True):
            self._searches.append(asyncio.create_task(self._find(URL(url), tried)))
        try:
            async with asyncio.timeout(_START_WAIT_SECONDS):
                for tried in first_tries:
                    await tried.wait()
        except TimeoutError:
            log.warning("A tool server is slow to answer; its tools are served once it does")

    async def close(self) -> None:
        for search in self._searches:
            search.cancel()
        await asyncio.gather(*self._searches, return_exceptions=True)
        await asyncio.gather(*(server.sessions.close() for server in (self.browser, self.python) if server))

    async def _find(self, url: URL, tried: asyncio.Event) -> None:
        while True:
            try:
                listing = await self._listing(url)
                self._adopt(url, {tool["name"] for tool in listing.tools}, listing.instructions)
                return
            except ToolError as error:
                if not tried.is_set():
                    log.warning("The tool server %s is down, and will be asked again: %s", url.origin(), error)
            finally:
                tried.set()
            await asyncio.sleep(RETRY_SECONDS)

    async def _listing(self, url: URL) -> Listing:
        for key in None, self._sandbox_key:
            session = _session(url, key)
            try:
                return await session.list_tools(_LISTING_SECONDS)
            except ToolError as error:
                if (error.kind, error.code) != ("http_error", 401):
                    raise
            finally:
                await session.close()
        raise ToolError("it wants a key; give Descant the sandbox's DESCANT_SANDBOX_KEY")

    def _adopt(self, url: URL, names: set[str], instructions: str) -> None:
        served = []
        if names >= _BROWSER_TOOLS and not self.browser:
            self.browser = ToolServer(url, instructions, self._idle_seconds)
            served.append("web_search")
        if "python" in names and not self.python:
            self.python = ToolServer(url, instructions, self._idle_seconds, self._sandbox_key)
            served.append("code_interpreter")
        if served:
            log.info("The tool server %s serves %s", url.origin(), " and ".join(served))
        else:
            log.warning(
                "The tool server %s is not used: it adds neither python nor search, open and find", url.origin()
            )


def _session(url: URL, key: str | None) -> McpSession:
    return McpSession(url, [str(url.host_subcomponent)], {"authorization": f"Bearer {key}"} if key else None)
