"""How the page is served. tests/playground drives it."""

from tests.support import servers
from tests.support.pages import ROOT

STATIC = ROOT / "runtime/playground/static"


def test_each_file_is_served_under_a_strict_policy(http):
    for file in filter(lambda path: path.is_file(), STATIC.rglob("*")):
        reply = http.get("/" if file.name == "index.html" else f"/playground/{file.relative_to(STATIC)}")
        assert reply.content == file.read_bytes(), file
        policy = reply.headers["content-security-policy"]
        assert policy.startswith("default-src 'none'") and "unsafe" not in policy and "*" not in policy


def test_no_other_file_is_served(http):
    for path in "", "index.html", "routes.py", "%2e%2e/routes.py", "chat":
        assert http.get(f"/playground/{path}").status_code == 404


def test_its_address_is_printed_before_the_model_loads_and_after(server):
    servers.eventually(lambda: f"The playground is at {server.url}/\n" in server.log())
    assert f"The playground is at {server.url}/, and opens while" in server.log().partition("Serving gpt-oss")[0]


def test_a_flag_turns_it_off(engine):
    with servers.attached(engine, "--disable-playground") as server:
        assert server.status("/") == server.status("/playground/main.js") == 404
        assert "The playground" not in server.log()


def test_the_model_lists_no_hosted_tools_by_default(http):
    assert http.get("/v1/models").json()["data"][0]["hosted_tools"] == []
