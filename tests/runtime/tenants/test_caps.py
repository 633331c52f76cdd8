import pytest

from tests.support import messages, o200k, servers, wire
from tests.support.harmony import call, final, think

pytestmark = pytest.mark.slow
FIND = wire.tools("chat", "find", parameters={"type": "object", "properties": {"needle": {"type": "integer"}}})


@pytest.fixture(scope="module")
def capped(engine):
    flags = "--max-output-tokens", 30, "--max-reasoning-tokens", 17, "--strict-tools", "--api-key", "k"
    with servers.attached(engine, *flags) as server:
        server.http.headers["Authorization"] = "Bearer k"
        yield server


def sent(engine, server, path, field, **body):
    play = engine.stage(think() + final("word " * 100))
    content = [{"role": "user", "content": play.marker}] if field == "messages" else play.marker
    wire.post(server.http, path, **{field: content}, **body)
    return play.requests[0]["sampling_params"]


@pytest.mark.parametrize(
    ("path", "field", "body", "most"),
    [
        (wire.CHAT, "messages", {}, 30),
        (wire.CHAT, "messages", {"max_tokens": 9}, 9),
        (wire.RESPONSES, "input", {"max_output_tokens": 5000}, 30),
        ("/v1/messages", "messages", {"max_tokens": 5000}, 30),
        ("/v1/completions", "prompt", {"max_tokens": 5000}, 30),
    ],
)
def test_no_reply_is_longer_than_the_cap(engine, capped, path, field, body, most):
    parameters = sent(engine, capped, path, field, **body)
    room_for_the_mark = 2 if "ebnf" in parameters else 0  # Descant cuts those off again: see `grammar_watch`.
    assert parameters["max_new_tokens"] == most + room_for_the_mark


def test_a_message_that_meets_the_cap_has_not_filled_the_context(engine, capped):
    assert messages.create(capped.http, engine.stage(final("word " * 100)).marker)["stop_reason"] == "max_tokens"


def test_the_reasoning_has_the_lower_of_the_cap_and_the_requests_budget(engine, capped, server):
    def grammar(server, budget):
        return sent(engine, server, wire.CHAT, "messages", reasoning={"max_tokens": budget})["ebnf"]

    assert grammar(capped, None) == grammar(capped, 5000) == grammar(server, 17)
    assert grammar(capped, 5) == grammar(server, 5) != grammar(server, 17)


def test_every_function_is_strict(engine, capped):
    assert "needle" in sent(engine, capped, wire.CHAT, "messages", tools=FIND)["ebnf"]


def test_arguments_that_are_not_json_are_counted(engine, server):
    before = server.metric("descant_tool_calls_not_json_total")
    for arguments in '{"needle": 1}', '{"needle": 1e999999}', '{"needle": }':
        wire.ask(server.http, "chat", engine.stage(call("find", arguments)).marker, tools=FIND)
    assert server.metric("descant_tool_calls_not_json_total") - before == 1


def test_the_log_and_the_metrics_name_the_tenant(engine, capped):
    before = capped.metric("descant_tenant_tokens_total", tenant="key-1", kind="output")
    wire.ask(capped.http, "chat", engine.stage(final("Yes.")).marker)
    after = capped.metric("descant_tenant_tokens_total", tenant="key-1", kind="output")
    assert after - before == len(o200k.encode(final("Yes.")))
    servers.eventually(lambda: '"tenant":"key-1"' in capped.log())
