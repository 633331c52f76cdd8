import asyncio
import contextlib
import logging

import orjson
import pytest
from yarl import URL

from runtime.tools.outcome import ToolError
from tests.support.servers import eventually, free_port
from tests.support.tools import McpServer, desk_tools

pytestmark = pytest.mark.slow
TRANSPORTS = ["/mcp", "/sse"]


@pytest.fixture(scope="module")
def desk():
    with McpServer(desk_tools) as server:
        yield server


@pytest.fixture
async def connect(desk):
    from runtime.tools.mcp_session import McpSession

    async with contextlib.AsyncExitStack() as stack:

        def session(path, headers=None, host=desk.host, allowed=None):
            opened = McpSession(URL(f"http://{host}{path}"), [allowed or host], headers)
            stack.push_async_callback(opened.close)
            return opened

        yield session


@pytest.mark.parametrize("path", TRANSPORTS)
async def test_tools_are_listed_and_called(connect, desk, path):
    session = connect(path, {"X-Team": "blue"})
    first, *others = (await session.list_tools(10)).tools
    assert (first["name"], first["description"]) == ("add", "Adds two numbers.")
    assert (first["annotations"], first["input_schema"]["required"]) == ({"readOnlyHint": True}, ["a", "b"])
    assert len(others) == 4
    assert await session.call("add", {"a": 2, "b": 3}, 10) == "5"
    assert "type image is left out" in await session.call("draw", {}, 10)
    assert desk.requests[-1]["x-team"] == "blue"


@pytest.mark.parametrize("path", TRANSPORTS)
async def test_a_session_goes_on_after_each_kind_of_failure(connect, desk, path):
    session = connect(path)
    failures = [
        ("fail", {}, 10, "the drawer is stuck"),
        ("missing", {}, 10, "Unknown tool"),
        ("hang", {}, 0.2, "no answer in 0.2 seconds"),
        ("say", {"text": "x", "times": 9 << 20}, 20, "larger than 8 MiB"),
    ]
    for name, arguments, seconds, reason in failures:
        with pytest.raises(ToolError, match=reason):
            await session.call(name, arguments, seconds)
        assert await session.call("say", {"text": "still here"}, 10) == "still here"
    await asyncio.to_thread(eventually, lambda: not desk.hanging)


@pytest.mark.parametrize("path", TRANSPORTS)
async def test_a_cancel_reaches_the_server(connect, desk, path):
    call = asyncio.create_task(connect(path).call("hang", {}, 30))
    await asyncio.to_thread(eventually, lambda: desk.hanging)
    call.cancel()
    await asyncio.to_thread(eventually, lambda: not desk.hanging)


@pytest.mark.parametrize(
    ("path", "kind", "reason"),
    [
        ("/locked", "http_error", "status 401"),
        ("/nowhere", "http_error", "status 404"),
        ("/nowhere/sse", "http_error", "status 404"),
        ("/packed", "http_error", "compressed"),
        ("/page", "mcp_protocol_error", "text/html"),
        ("/quoting", "mcp_protocol_error", r"bad token: \[redacted\]"),
    ],
)
async def test_a_failure_names_its_cause_and_no_secret(connect, caplog, path, kind, reason):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(ToolError, match=reason) as raised:
        await connect(f"{path}?key=sesame", {"Authorization": "Bearer sesame"}).list_tools(10)
    assert raised.value.kind == kind
    assert "sesame" not in str(raised.value)
    assert not [record for record in caplog.records if record.name.startswith(("mcp.client", "httpx2", "httpcore2"))]


async def test_an_error_code_of_any_size_can_be_written_as_json(connect):
    with pytest.raises(ToolError, match="No") as raised:
        await connect("/huge-code").call("add", {}, 10)
    assert orjson.loads(orjson.dumps(raised.value.to_outcome(100).error))["code"] == -32603


@pytest.mark.parametrize("path", TRANSPORTS)
async def test_a_server_that_is_down_is_an_error(connect, path):
    with pytest.raises(ToolError, match="can't be reached"):
        await connect(path, host=f"127.0.0.1:{free_port()}").list_tools(10)


@pytest.mark.parametrize("path", [*TRANSPORTS, "/with-sessions"])
async def test_the_first_call_after_a_restart_runs_once(connect, path):
    port = free_port()
    session = connect(path, host=f"127.0.0.1:{port}")
    for number in range(2):
        with McpServer(desk_tools, port) as server:
            await asyncio.sleep(0.1)  # The session sees that its connections have closed.
            assert await session.call("add", {"a": number, "b": 1}, 10) == str(number + 1)
        assert server.calls == [("add", number, 1)]
        assert ("mcp-session-id" in server.requests[-1]) == (path == "/with-sessions")


async def test_no_request_reaches_a_host_that_is_not_allowed(connect, desk):
    with McpServer(desk_tools) as forbidden:
        with pytest.raises(ToolError, match="--mcp-host"):
            await connect("/mcp", host=forbidden.host, allowed=desk.host).list_tools(10)
        desk.redirect_to = forbidden.url
        with pytest.raises(ToolError, match="a redirect that is not followed"):
            await connect("/redirect").list_tools(10)
        assert forbidden.requests == []
    desk.redirect_to = desk.url
    assert await connect("/redirect").call("add", {"a": 1, "b": 1}, 10) == "2"
