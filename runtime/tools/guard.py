"""The HTTP under an MCP client. Every request passes through here, also one that follows a redirect."""

import functools
import ssl
from collections.abc import AsyncIterator, Callable, Collection

import httpx2
from yarl import URL

from runtime.hosts import is_allowed
from runtime.limits import MAX_MCP_REPLY_BYTES
from runtime.tools.outcome import ToolError


@functools.cache
def tls_context() -> ssl.SSLContext:
    """Making one reads all the system's certificates."""
    return httpx2.create_ssl_context()


class Guard(httpx2.AsyncHTTPTransport):
    def __init__(self, hosts: Collection[str]) -> None:
        super().__init__(verify=tls_context())
        self.failure: ToolError | None = None
        """What last went wrong in HTTP. The SDK's own errors don't tell."""
        self._hosts = hosts
        self._reply_stream: httpx2.Response | None = None
        self._max_bytes = self._bytes_left = MAX_MCP_REPLY_BYTES

    @property
    def has_lost_replies(self) -> bool:
        """Whether the one stream that brings all replies on the older transport has ended."""
        return self._reply_stream is not None and self._reply_stream.is_closed

    def begin_exchange(self, max_bytes: int) -> None:
        """`max_bytes` is for all that the server sends until the next exchange."""
        self.failure = None
        self._max_bytes = self._bytes_left = max_bytes

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if not is_allowed(URL(str(request.url)), self._hosts):
            raise self._refuse("the MCP server leads to a host that is not in this server's --mcp-host list")
        request.headers["Accept-Encoding"] = "identity"  # Or a small reply could unpack to any size.
        response = await super().handle_async_request(request)
        if response.headers.get("Content-Encoding", "identity") != "identity":
            await response.aclose()
            raise self._refuse("the MCP server compressed its reply, which it was asked not to do")
        # The stream of notifications is optional, and a server may refuse it.
        is_optional = request.method != "POST" and "mcp-protocol-version" in request.headers
        if not is_optional:
            self.failure = _status_error(response.status_code)
            if request.method == "GET":
                self._reply_stream = response
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _CountedStream(response.stream, self._count)
        return response

    def _count(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise self._refuse(f"the MCP server's reply is larger than {self._max_bytes / 2**20:.3g} MiB")

    def _refuse(self, reason: str) -> httpx2.TransportError:
        self.failure = ToolError(reason, "http_error", 502)
        return httpx2.TransportError(reason)


class _CountedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, count: Callable[[int], None]) -> None:
        self._stream = stream
        self._count = count

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._count(len(chunk))
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def _status_error(status: int) -> ToolError | None:
    if status < 300:
        return None
    note = ", a redirect that is not followed" if status < 400 else ""
    return ToolError(f"the MCP server answered with status {status}{note}", "http_error", status)
