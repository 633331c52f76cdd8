"""An `--api-key` becomes a tenant's while the server runs."""

import os

import pytest

from tests.support import servers
from tests.support.harmony import final, think
from tests.support.hosted import answered, desk_call, mcp
from tests.support.responses import user
from tests.support.tools import McpServer, desk_tools
from tests.support.wire import RESPONSES

pytestmark = pytest.mark.slow


def mount(folder, version, text):
    """As the kubelet updates a Secret: the file is a link through `..data`, and that link is replaced."""
    (folder / version).mkdir()
    (folder / version / "tenants.yaml").write_text(text)
    (folder / "..new").symlink_to(version)
    os.replace(folder / "..new", folder / "..data")


def test_what_it_stored_is_there_at_once_and_what_it_approved_does_not_run_again(engine, tmp_path):
    mount(tmp_path, "..1", "ads: {keys: [ads]}")
    (file := tmp_path / "tenants.yaml").symlink_to("..data/tenants.yaml")
    with (
        McpServer(desk_tools) as desk,
        servers.attached(engine, "--tenants", file, "--api-key", "old", "--mcp-host", desk.host) as server,
    ):
        http, play = server.http, engine.stage(think() + desk_call("add", a=2, b=3), final("Done."))
        tools = [mcp(desk, require_approval="always")]
        http.headers["Authorization"] = "Bearer old"
        first = answered(http, play.marker, tools=tools)
        approval = {"type": "mcp_approval_response", "approval_request_id": first["output"][-1]["id"], "approve": True}
        history = [user(play.marker), *first["output"], approval]
        answered(http, history, tools=tools)

        mount(tmp_path, "..2", "search: {keys: [old, new]}")
        http.headers["Authorization"] = "Bearer new"
        servers.eventually(lambda: "Read 1 tenants" in server.log())
        assert http.get(f"{RESPONSES}/{first['id']}").status_code == 200
        assert answered(http, history, tools=tools)["output"][0]["output"] == "5"
        assert desk.calls == [("add", 2, 3)]
