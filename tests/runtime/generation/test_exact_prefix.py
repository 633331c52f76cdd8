"""Inside a tool loop, each prompt starts with the last prompt and the very ids that the model then generated."""

import contextlib
import json

import pytest

from parsers.conversation import Assistant, Call, Conversation, Speech, Thought, User
from runtime.prompting.recall import Recall, is_unchanged
from tests.support import servers, templates, wire
from tests.support.harmony import NEXT, call, final, think
from tests.support.responses import CONVERSATIONS, FIND, SEALED, create, results, stream, user, with_key
from tests.support.scripted_engine import ScriptedEngine

ARGUMENTS = '{ "q":"Münster" }'
PREAMBLE = f"<|channel|>commentary<|message|>One moment.{NEXT}"
CHAT_FIND = wire.tools("chat", "find")


def spelled(engine, text):
    """With `MY-PLAN` a letter at a time, as no tokenizer would encode it, so that rendering can't pass by luck."""
    before, plan, after = text.partition("MY-PLAN")
    return [token for piece in (before, *plan, after) for token in engine.encode(piece)]


def harmony_loop(engine):
    steps = [
        think("MY-PLAN") + call("find", ARGUMENTS),
        f"{think('MY-PLAN')} to=functions.find<|channel|>commentary json<|message|>{ARGUMENTS}<|call|>",
        think("MY-PLAN") + PREAMBLE + call("find", ARGUMENTS),
    ]
    return engine.stage(*(spelled(engine, step) for step in steps), final("Found."))


def qwen_loop(engine):
    asked = f'<tool_call>\n{{"name":"find", "arguments": {ARGUMENTS}}}\n</tool_call>'
    steps = [f"<think>\nMY-PLAN\n</think>\n\n{rest}<|im_end|>" for rest in (asked, f"One moment.\n{asked}", asked * 2)]
    turns = [*steps, steps[-1], "Found.<|im_end|>"]  # The third step has two results.
    return engine.stage(*(spelled(engine, turn) for turn in turns), turn_mark="RESULT")


def seen_by_engine(play, step=0):
    return play.requests[step]["input_ids"] + play.turns[step]


def extends(play, step=0):
    seen = seen_by_engine(play, step)
    return play.requests[-1]["input_ids"][: len(seen)] == seen


def reserialised(arguments):
    return json.dumps(json.loads(arguments))


def sent_back(message):
    """What LangChain and Vercel's SDK keep of a Chat reply, and the results of its calls."""
    calls = [
        {"id": each["id"], "function": each["function"] | {"arguments": reserialised(each["function"]["arguments"])}}
        for each in message["tool_calls"]
    ]
    answers = [{"role": "tool", "tool_call_id": each["id"], "content": "RESULT"} for each in calls]
    return [{"role": "assistant", "content": message["content"], "tool_calls": calls}, *answers]


def chat(http, messages, **body):
    return wire.ask(http, "chat", messages, tools=CHAT_FIND, **body).raw["choices"][0]["message"]


# Each client yields after every request.
def by_chat(http, question):
    messages = [user(question)]
    while True:
        message = chat(http, messages)
        yield
        messages += sent_back(message)


def by_previous_response_id(http, question):
    response = create(http, question, tools=FIND)
    while True:
        yield
        response = create(http, results(response), tools=FIND, previous_response_id=response["id"])


def by_conversation(http, question):
    conversation, items = wire.post(http, CONVERSATIONS).json()["id"], question
    while True:
        items = results(create(http, items, tools=FIND, conversation=conversation))
        yield


def resending(returned, **body):
    def client(http, question):
        items = [user(question)]
        while True:
            response = stream(http, items, tools=FIND, **body)[-1]["response"]
            yield
            items += [*map(returned, response["output"]), *results(response)]

    return client


def reference(item):
    return {"type": "item_reference", "id": item["id"]}


def bare(item):
    if item["type"] == "function_call":
        return item | {"id": None, "arguments": reserialised(item["arguments"])}
    if item["type"] == "reasoning":
        return {"type": "reasoning", "summary": [], "encrypted_content": item.get("encrypted_content")}
    return item


CARRIERS = {
    "previous_response_id": by_previous_response_id,
    "conversation": by_conversation,
    "references": resending(reference),
    "references-and-new-calls": resending(lambda item: bare(item) if "call_id" in item else reference(item)),
    "sealed": resending(bare, **SEALED),
}
RECORDED = {"chat": by_chat, "responses-without-reasoning": resending(bare, store=False)}


def assert_exact_loop(http, play, client):
    requests = client(http, play.marker)
    next(requests)
    for step in range(3):
        next(requests)
        assert extends(play, step), play.prompts[-1]


@pytest.fixture(scope="module")
def forgetful(engine):
    """Without the call record, which would cover for any other carrier."""
    with servers.attached(engine, "--call-record-mb", 0) as server:
        yield server


@pytest.mark.slow
@pytest.mark.parametrize("carrier", CARRIERS)
def test_responses_carry_the_exact_prefix(engine, forgetful, carrier):
    assert_exact_loop(forgetful.http, harmony_loop(engine), CARRIERS[carrier])


@pytest.mark.parametrize("client", RECORDED)
def test_the_call_record_restores_what_a_client_drops(engine, server, client):
    hits = server.metric("descant_recalls_total", outcome="hit")
    assert_exact_loop(server.http, harmony_loop(engine), RECORDED[client])
    assert server.metric("descant_recalls_total", outcome="hit") == hits + 1 + 2 + 3


@pytest.mark.slow
@pytest.mark.parametrize(("clients", "flags"), [(CARRIERS, ["--call-record-mb", 0]), (RECORDED, [])], ids=["off", "on"])
def test_a_chat_template_keeps_the_exact_prefix_too(clients, flags):
    with ScriptedEngine(templates.qwen3_folder()) as qwen, servers.attached(qwen, *flags) as server:
        for client in clients.values():
            assert_exact_loop(server.http, qwen_loop(qwen), client)


@pytest.mark.slow
def test_streamed_items_carry_it_as_well_as_the_final_response(engine, forgetful):
    """Codex keeps the items of `output_item.done`."""
    play = engine.stage(spelled(engine, think("MY-PLAN") + PREAMBLE + call("find", ARGUMENTS)), final("Found."))
    events = stream(forgetful.http, play.marker, tools=FIND, **SEALED)
    items = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    create(forgetful.http, [user(play.marker), *items, *results({"output": items})], tools=FIND, **SEALED)
    assert extends(play)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("index", "change", "shown"),
    [
        (0, {"content": [{"type": "reasoning_text", "text": "EDITED"}]}, "analysis<|message|>EDITED<|end|>"),
        (1, {"arguments": '{"q":"EDITED"}'}, "MY-PLAN<|end|><|start|>assistant<|channel|>commentary to=functions.find"),
    ],
)
def test_what_the_client_changed_wins_over_sealed_reasoning(engine, forgetful, index, change, shown):
    play = harmony_loop(engine)
    first = create(forgetful.http, play.marker, tools=FIND, **SEALED)
    first["output"][index] |= change
    create(forgetful.http, [user(play.marker), *first["output"], *results(first)], tools=FIND, **SEALED)
    assert "EDITED" in play.prompts[1] and shown in play.prompts[1]


@pytest.mark.slow
def test_the_call_record_can_be_switched_off(engine, forgetful):
    play = harmony_loop(engine)
    chat(forgetful.http, [user(play.marker), *sent_back(chat(forgetful.http, play.marker))])
    assert "MY-PLAN" not in play.prompts[1]


@pytest.mark.parametrize("field", ["arguments", "name", "content", "reasoning"])
def test_what_the_client_changed_wins_over_the_call_record(engine, http, field):
    play = harmony_loop(engine)
    step, result = sent_back(chat(http, play.marker))
    changed = step["tool_calls"][0]["function"] if field in ("arguments", "name") else step
    changed[field] = '{"q": "EDITED"}' if field == "arguments" else "EDITED"
    chat(http, [user(play.marker), step, result])
    assert "EDITED" in play.prompts[1] and "MY-PLAN" not in play.prompts[1]


def test_a_miss_is_an_ordinary_render(engine, http):
    play = harmony_loop(engine)
    message = chat(http, play.marker)
    message["tool_calls"][0]["id"] = "call_unknown"
    chat(http, [user(play.marker), *sent_back(message)])
    assert "MY-PLAN" not in play.prompts[1] and f"<|message|>{reserialised(ARGUMENTS)}<|call|>" in play.prompts[1]


def test_a_finished_turn_drops_its_reasoning_though_it_is_recorded(engine, http):
    play = harmony_loop(engine)
    turn = [user(play.marker), *sent_back(chat(http, play.marker)), {"role": "assistant", "content": "Found."}]
    chat(http, [*turn, user("And now?")])
    assert "MY-PLAN" not in play.prompts[1]


def test_each_choice_has_its_own_record(engine, http):
    play = harmony_loop(engine)
    for choice in wire.ask(http, "chat", play.marker, tools=CHAT_FIND, n=2).raw["choices"]:
        chat(http, [user(play.marker), *sent_back(choice["message"])])
        assert extends(play)


def test_a_malformed_header_is_replayed_repaired(engine, http):
    broken = "<|channel|>commentary to=functions.find<|channel|>commentary <|constrain|>json"
    play = engine.stage(spelled(engine, f"{think('MY-PLAN')}{broken}<|message|>{ARGUMENTS}<|call|>"), final("Found."))
    chat(http, [user(play.marker), *sent_back(chat(http, play.marker))])
    repaired = play.requests[0]["input_ids"] + spelled(engine, think("MY-PLAN") + call("find", ARGUMENTS))
    assert play.requests[1]["input_ids"][: len(repaired)] == repaired


@pytest.mark.parametrize("mode", ["chat", "responses"])
def test_cache_salt_reaches_the_engine(engine, http, mode):
    play = engine.stage(final("Yes."))
    wire.ask(http, mode, play.marker, cache_salt="tenant-1")
    wire.ask(http, mode, play.marker, prompt_cache_key="not-a-salt")
    assert [request.get("cache_salt") for request in play.requests] == ["tenant-1", None]


@pytest.mark.slow
def test_the_call_record_never_crosses_api_keys(engine):
    play = harmony_loop(engine)
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(servers.attached(engine, "--api-key", "alice", "bob"))
        alice, bob = (stack.enter_context(contextlib.closing(with_key(server, key))) for key in ("alice", "bob"))
        messages = [user(play.marker), *sent_back(chat(alice, play.marker))]
        chat(bob, messages)
        chat(alice, messages)
    assert "MY-PLAN" not in play.prompts[1] and extends(play)


def test_a_full_record_forgets_the_steps_used_least_lately():
    def is_recalled(number):
        conversation = Conversation([User(["Hi."]), Assistant([Call(str(number), "find", "{}")])])
        recall.restore("owner", conversation, 0)
        return bool(conversation.messages[1].reasoning)

    recall = Recall(1 << 20)
    for number in range(30):
        recall.remember("owner", Assistant([Thought("x" * 100_000), Call(str(number), "find", "{}")], [1]))
        assert is_recalled(0)
    assert list(filter(is_recalled, range(30))) == [0, *range(21, 30)]


@pytest.mark.parametrize(
    ("generated", "sent", "is_same"),
    [
        ('{"a": 1.0, "b": "é"}', '{"b":"\\u00e9","a":1}', True),
        ("", "{}", True),
        ("{broken", "{broken", True),
        ("{broken", "{}", False),
        ('{"a": 1}', '{"a": true}', False),
        ('{"a": [1, 2]}', '{"a": [2, 1]}', False),
        ('{"a": 1}', '{"a": 1, "b": null}', False),
        ('{"a": 100000000000000000000001}', '{"a": 100000000000000000000002}', False),
        ("[" * 5000, "[" * 5001, False),
    ],
    ids=range(9),
)
def test_arguments_are_compared_by_value(generated, sent, is_same):
    recorded = Assistant([Thought("Plan."), Speech("Wait.\n"), Call("id", "find", generated)])
    assert is_unchanged(Assistant([Speech("Wait."), Call("id", "find", sent)]), recorded) == is_same


@pytest.mark.parametrize("carrier", ["stored", "sent back"])
def test_a_final_answer_is_not_merged_with_the_call_that_follows_it(engine, http, carrier):
    calling = spelled(engine, think("MY-PLAN") + call("find", ARGUMENTS))
    play = engine.stage(think("OLD-PLAN") + final("Soon."), calling, final("Found."))
    items, previous = [user(play.marker)], {}
    for turn in range(3):
        response = create(http, items, tools=FIND, **previous)
        if turn == 0:
            del play.turns[0]  # The scripted engine goes on to its next turn only after a tool's result.
        if carrier == "stored":
            items, previous = results(response), {"previous_response_id": response["id"]}
        else:
            items += [*response["output"], *results(response)]
    seen = play.requests[1]["input_ids"] + calling
    assert play.requests[2]["input_ids"][: len(seen)] == seen
    assert "final<|message|>Soon." in play.prompts[2] and "OLD-PLAN" not in play.prompts[2]
