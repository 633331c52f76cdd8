"""Real MCP servers on loopback, in a thread of the test's own process, and bubblewrap for the real sandbox."""

import asyncio
import contextlib
import gzip
import os
import socket
import threading
from collections import defaultdict

import psutil
import uvicorn

from tests.support.programs import program
from tests.support.servers import eventually


def path_with_bubblewrap():
    return {"PATH": f"{program('bwrap', 'bubblewrap').parent}{os.pathsep}{os.environ['PATH']}"}


def sandbox_processes(parent):
    """Those of the sandboxes that this process has started."""
    found = []
    for child in parent.children():
        with contextlib.suppress(psutil.NoSuchProcess):
            if child.name() == "bwrap":
                found += [child, *child.children(recursive=True)]
    return found


def sleeping_process(parent):
    """The `sleep` that one of its sandboxes runs, if any."""
    for process in sandbox_processes(parent):
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.name() == "sleep":
                return process
    return None


def are_gone(processes):
    def is_gone(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))


class McpServer:
    """A context manager. It serves Streamable HTTP at /mcp and the older transport at /sse, and keeps what it saw."""

    def __init__(self, add_tools, port=0, instructions=None):
        from mcp.server.mcpserver import MCPServer

        self.requests = []
        """Each request's headers."""
        self.calls = []
        self.hanging = 0
        self.redirect_to = None
        """Where /redirect leads."""
        self._listener = socket.create_server(("127.0.0.1", port))
        self.host = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = f"http://{self.host}/mcp"
        server = MCPServer("test", instructions=instructions, log_level="CRITICAL")
        add_tools(server, self)
        self.tools = server
        self._streamable, self._sse = server.streamable_http_app(), server.sse_app()
        config = uvicorn.Config(self._serve, interface="asgi3", log_config=None, ws="none", timeout_graceful_shutdown=0)
        self._http = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._http.run, args=([self._listener],), daemon=True)

    def __enter__(self):
        self._thread.start()
        eventually(lambda: self._http.started)
        return self

    def __exit__(self, *_):
        self._http.should_exit = True
        self._thread.join(10)

    async def _serve(self, scope, receive, send):
        from starlette.responses import JSONResponse, RedirectResponse, Response

        path = scope.get("path", "")
        headers = {name.decode(): value.decode() for name, value in scope.get("headers", ())}
        if path:
            self.requests.append(headers)
        app = self._sse if path.startswith(("/sse", "/messages")) else self._streamable
        if path == "/with-sessions":  # Streamable HTTP as it was before `server/discover`.
            scope = scope | {"path": "/mcp"}
            if headers.get("mcp-method") == "server/discover":
                app = Response(status_code=400)
        elif path == "/redirect":
            app = RedirectResponse(self.redirect_to, 307)
        elif path == "/locked":
            app = Response(status_code=401)
        elif path == "/quoting":
            error = {"code": -32001, "message": f"bad token: {headers['authorization']}"}
            app = JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)
        elif path == "/huge-code":
            app = JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": 2**70, "message": "No."}}, 400)
        elif path == "/packed":
            app = Response(gzip.compress(b" " * 1000), 200, {"Content-Encoding": "gzip"}, "application/json")
        elif path == "/page":
            app = Response("<html></html>", media_type="text/html")
        await app(scope, receive, send)


def desk_tools(server, seen):
    from mcp.server.mcpserver import Image
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp_types import ToolAnnotations

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def add(a: int, b: int) -> int:
        """Adds two numbers."""
        seen.calls.append(("add", a, b))
        return a + b

    @server.tool(structured_output=False)
    def say(text: str, times: int = 1) -> str:
        """Repeats the text."""
        seen.calls.append(("say", text))
        return text * times

    @server.tool()
    def fail() -> str:
        raise ToolError("the drawer is stuck")

    @server.tool()
    def draw() -> Image:
        return Image(data=b"picture", format="png")

    @server.tool()
    async def hang() -> str:
        seen.hanging += 1
        try:
            await asyncio.sleep(60)
        finally:
            seen.hanging -= 1
        return "late"


def browser_tools(server, seen):
    """With the tools and the page layout of gpt-oss's reference browser. Each client has its own cursors."""
    from mcp.server.mcpserver import Context

    pages = defaultdict(list)

    def show(context, title, url, body):
        visited = pages[context.request_context.meta["client_id"]]
        visited.append(url)
        heading = f"{title} ({url})" if url else title
        return f"[{len(visited) - 1}] {heading}\n**viewing lines [0 - 0] of 0**\n\nL0: {body}"

    @server.tool()
    def search(context: Context, query: str, topn: int = 10) -> str:
        return show(context, query, "", "【0†Tromsø (city)†wiki.example】")

    @server.tool(name="open")
    def open_link(context: Context, id: int | str = -1, cursor: int = -1, loc: int = -1) -> str:
        return show(context, "Tromsø (city)", "https://wiki.example/Tromso_(city)", "It has 79,000 people.")

    @server.tool()
    def find(context: Context, pattern: str, cursor: int = -1) -> str:
        url = f"https://wiki.example/Tromso_(city)/find?pattern={pattern}"
        return show(context, f"Find results for text: `{pattern}`", url, "79,000")
