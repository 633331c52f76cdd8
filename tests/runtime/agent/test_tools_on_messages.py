"""Web search, Python and MCP through Anthropic's API, on a scripted engine."""

import importlib
import json

import pytest

from tests.support import garbage, messages
from tests.support.harmony import NEXT, call, final, think
from tests.support.hosted import assert_each_prompt_extends_the_last, browse, desk_call, python
from tests.support.messages import FIND, answered, assistant, create, error_of, kinds, render, send, user

pytestmark = pytest.mark.slow

SEARCH = {"type": "web_search_20250305", "name": "web_search"}
CODE = {"type": "code_execution_20250825", "name": "code_execution"}
TOOLSET = {"type": "mcp_toolset", "mcp_server_name": "desk"}
ADD = think() + desk_call("add", a=2, b=3)
DONE = final("Done.")
URL = "https://wiki.example/Tromso_(city)"
whole_and_streamed = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def servers(desk, **fields):
    return [{"type": "url", "name": "desk", "url": desk.url} | fields]


def blocks(message, kind):
    return [block for block in message["content"] if block["type"] == kind]


def printed(message):
    return [block["content"]["stdout"] for block in blocks(message, "code_execution_tool_result")]


@whole_and_streamed
def test_one_message_runs_every_tool_on_an_exact_prefix(engine, tool_server, desk, stream):
    calls = ADD, think() + python("6 * 7"), browse("search", query="Tromsø"), browse("open", id=0)
    play = engine.stage(*calls, final("It has 79,000【1†L0】."))
    garbage.collect(tool_server)
    body = {"tools": [SEARCH, CODE, TOOLSET], "mcp_servers": servers(desk), "stream": stream}
    message = create(tool_server.http, play.marker, **body)
    assert_each_prompt_extends_the_last(play, rounds=5)
    assert kinds(message) == [
        *("thinking", "mcp_tool_use", "mcp_tool_result", "thinking", "server_tool_use", "code_execution_tool_result"),
        *("server_tool_use", "web_search_tool_result") * 2,
        "text",
    ]
    uses = [block for block in message["content"] if "input" in block]
    assert [(use["name"], use["input"]) for use in uses] == [
        ("add", {"a": 2, "b": 3}),
        ("code_execution", {"code": "6 * 7"}),
        ("web_search", {"query": "Tromsø"}),
        ("web_search", {"open": {"id": 0}}),
    ]
    assert [block["tool_use_id"] for block in message["content"] if "tool_use_id" in block] == [u["id"] for u in uses]
    assert (blocks(message, "mcp_tool_result")[0]["content"][0]["text"], printed(message)) == ("5", ["42\n"])
    found = [block["content"][0] for block in blocks(message, "web_search_tool_result")]
    assert [(each["title"], each["url"]) for each in found] == [
        ("Tromsø (city)", "https://wiki.example"),
        ("Tromsø (city)", URL),
    ]
    assert message["content"][-1]["citations"][0]["url"] == URL
    usage = message["usage"]
    assert (message["stop_reason"], usage["output_tokens"]) == ("end_turn", sum(map(len, play.turns)))
    assert (usage["server_tool_use"]["web_search_requests"], len(usage["iterations"])) == (1, 5)
    assert garbage.collect(tool_server) == {}


@whole_and_streamed
def test_the_blocks_come_back_with_the_exact_prefix_and_the_pages(engine, hosting, desk, stream):
    browsing = browse("search", query="Tromsø"), think() + browse("open", id=0)
    failing = desk_call("fail", NEXT) + browse("click")
    mixed = think() + call("find", '{ "q": "x" }', NEXT) + python("pass")
    play = engine.stage(*browsing, failing, mixed, final("Yes【1†L0】"))
    body = {"tools": [SEARCH, CODE, FIND], "mcp_servers": servers(desk), "stream": stream}
    first = create(hosting, play.marker, **body)
    assert first["stop_reason"] == "tool_use"
    second = create(hosting, [user(play.marker), *answered(first)], **body)
    assert_each_prompt_extends_the_last(play, rounds=5)
    assert second["content"][0]["citations"][0]["url"] == URL
    assert play.prompts[-1].index("RESULT") < play.prompts[-1].index("printed nothing")


def test_code_runs_in_the_historys_container_or_in_the_named_one(engine, hosting):
    def value_of_x(history=(), **body):
        play = engine.stage(python("globals().get('x', 'unset')"), DONE)
        return printed(create(hosting, [*history, user(play.marker)], tools=[CODE], **body))

    first = create(hosting, engine.stage(python("x = 5"), DONE).marker, tools=[CODE])
    assert value_of_x([user("Hi."), assistant(*first["content"])]) == ["5\n"]
    assert value_of_x(container=first["container"]["id"]) == ["5\n"]
    assert value_of_x() == ["'unset'\n"]
    error_of(send(hosting, "Hi.", tools=[CODE], container="cntr_unknown"), 404, "not_found_error")


def test_a_search_can_be_required_once_and_limited(engine, hosting):
    play = engine.stage(browse("search", query="a"), browse("search", query="b"), DONE)
    choice = {"type": "tool", "name": "web_search"}
    message = create(hosting, play.marker, tools=[SEARCH | {"max_uses": 1}], tool_choice=choice)
    first, *later = (request["sampling_params"].get("ebnf") for request in play.requests)
    assert "browser.search" in first and "browser.open" not in first and later == [None, None]
    assert blocks(message, "web_search_tool_result")[1]["content"]["error_code"] == "max_uses_exceeded"


def test_max_tokens_is_for_the_whole_message(engine, hosting):
    play = engine.stage(think() + python("1"))
    limit = 2 * len(play.turns[0]) - 2
    message = create(hosting, play.marker, tools=[CODE], max_tokens=limit)
    assert (message["stop_reason"], message["usage"]["output_tokens"]) == ("max_tokens", limit)
    assert "did not finish" in render(hosting, [user("Hi."), assistant(*message["content"]), user("And?")])


@pytest.mark.parametrize(
    ("server", "toolset"),
    [
        ({"tool_configuration": {"allowed_tools": ["add"]}}, {}),
        ({}, {"default_config": {"enabled": False}, "configs": {"add": {"enabled": True}}}),
        ({}, {"tools": [{"name": "add", "input_schema": {"type": "object"}}]}),
    ],
)
def test_a_tool_that_is_not_enabled_is_neither_shown_nor_run(engine, hosting, desk, server, toolset):
    play = engine.stage(desk_call("say", text="no"), DONE)
    desk.calls.clear()
    message = create(hosting, play.marker, tools=[TOOLSET | toolset], mcp_servers=servers(desk, **server))
    assert "type add" in play.prompts[0] and "type say" not in play.prompts[0]
    assert (blocks(message, "mcp_tool_result")[0]["is_error"], desk.calls) == (True, [])


def test_a_listing_that_comes_back_is_not_fetched_again(hosting, desk):
    beta = {"anthropic-beta": "mcp-client-2026-09-15"}
    first = create(hosting, "Hi.", beta, mcp_servers=servers(desk, authorization_token="sesame"))
    assert kinds(first) == ["mcp_tool_listing", "text"] and desk.requests[-1]["authorization"] == "Bearer sesame"
    locked = servers(desk, url=f"http://{desk.host}/locked")
    assert kinds(create(hosting, [user("Hi."), assistant(*first["content"]), user("More.")], mcp_servers=locked))
    assert "status 401" in error_of(send(hosting, "Hi.", mcp_servers=locked, stream=True))


def test_a_failure_after_a_call_pauses_the_turn_so_that_no_retry_runs_it_again(engine, hosting, desk):
    play = engine.stage(ADD, final("word " * 99), die_after=60)
    desk.calls.clear()
    first = create(hosting, play.marker, mcp_servers=servers(desk))
    assert (first["stop_reason"], kinds(first)) == ("pause_turn", ["thinking", "mcp_tool_use", "mcp_tool_result"])
    play.die_after = None
    second = create(hosting, [user(play.marker), assistant(*first["content"])], mcp_servers=servers(desk))
    assert (kinds(second), len(desk.calls), play.prompts[2]) == (["text"], 1, play.prompts[1])


def test_what_cannot_be_honoured_is_refused(http, hosting, desk):
    for server, body, words in [
        (http, {"mcp_servers": servers(desk)}, "--mcp-host"),
        (http, {"tools": [SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}}, "tool_choice"),
        (hosting, {"mcp_servers": servers(desk) * 2}, "mcp_servers[1].name"),
        (hosting, {"mcp_servers": servers(desk, authorization_token="a\nb")}, "authorization_token"),
        (hosting, {"tools": [TOOLSET]}, "tools[0].mcp_server_name"),
        (hosting, {"tools": [SEARCH | {"blocked_domains": ["a.example"]}]}, "tools[0].blocked_domains"),
        (hosting, {"container": "cntr_1"}, "container"),
    ]:
        assert words in error_of(send(server, "Hi.", **body))


def test_anthropics_own_blocks_are_read_as_well_as_they_can_be(hosting):
    use = {"type": "server_tool_use", "id": "srvtoolu_01", "name": "web_search", "input": {"query": "q"}}
    hit = {"type": "web_search_result", "title": "TITLE", "url": URL, "encrypted_content": "EqgfCioIARgB"}
    result = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_01", "content": [hit]}
    fetch = use | {"id": "srvtoolu_02", "name": "web_fetch"}, {"type": "web_fetch_tool_result"}
    prompt = render(hosting, [user("Hi."), assistant(use, result, *fetch, "Yes."), user("More.")])
    assert f"TITLE ({URL})" in prompt and "web_fetch" not in prompt


def test_the_sdk_runs_python_and_a_compaction_that_keeps_the_container(engine, tool_server, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    anthropic = importlib.import_module("anthropic")
    last = engine.stage(think() + python("x + 1"), DONE)
    summary = engine.stage(f" x is set. {last.marker}<|return|>")
    first = engine.stage(think() + python(f"x = 41; print('1 ' * 900, {summary.marker!r})"))
    edit = {"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": 1500}}
    body = messages.body_for(first.marker, tools=[CODE], context_management={"edits": [edit]}, model="default")
    with anthropic.Anthropic(base_url=tool_server.url, api_key="none", _strict_response_validation=True) as client:
        with client.beta.messages.stream(**body) as stream:
            streamed = stream.get_final_message()
        for message in streamed, client.beta.messages.create(**body):
            found = json.loads(message.to_json())
            assert printed(found)[-1] == "42\n" and blocks(found, "compaction")[0]["content"].startswith("x is set.")
            assert [each.type for each in message.usage.iterations] == ["message", "compaction", "message", "message"]
        from_compaction = message.content[kinds(found).index("compaction") :]
        again = engine.stage(python("x"), DONE)
        body["messages"] = [assistant() | {"content": from_compaction[:1]}, user(again.marker)]
        assert client.beta.messages.create(**body).content[1].content.stdout == "41\n"
    assert summary.prompts[0].startswith(first.prompts[0])
