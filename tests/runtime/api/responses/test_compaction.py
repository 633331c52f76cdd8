"""The three ways into a compaction, what the model reads after one, and what a failed one leaves."""

import pytest

from tests.support import o200k, servers, wire
from tests.support.harmony import call, final, think
from tests.support.responses import CONVERSATIONS, FIND, SEALED, create, ended, refusal, results, stream, user
from tests.support.wire import RESPONSES

COMPACT = f"{RESPONSES}/compact"
TRIGGER = {"type": "compaction_trigger"}
RULES = {"role": "developer", "content": "RULES"}
STEP = think("Look.") + call("find", '{ "q":  "x" }')
ASKING = "<|start|>user<|message|>This conversation is about to be replaced"
BEGUN = "<|start|>assistant<|channel|>final<|message|>Summary of the conversation so far:"


def said(text):
    return {"role": "assistant", "content": text}


def rendered(http, items, **body):
    """The prompt after the system message."""
    return wire.post(http, "/v1/render", input=items, **body).json()["text"].partition("<|end|>")[2]


def order_in(prompt, *words):
    return sorted((word for word in words if word in prompt), key=prompt.index)


def stage_summary(engine, summary="GIST", **options):
    """The summary leads the engine to a second play, for what follows the compaction."""
    after = engine.stage(final("Done."))
    return engine.stage(f" {summary} {after.marker}<|return|>", **options), after


@pytest.fixture
def mid_loop(engine, http):
    """A history that ends in a tool's result, and a compaction item for it."""
    summary, _ = stage_summary(engine)
    history = [RULES, user("OLD"), said("ANSWER"), user(f"TASK {engine.stage(STEP).marker}")]
    first = create(http, history, tools=FIND, **SEALED)
    history += [*first["output"], *results(first, f"RESULT {summary.marker}")]
    (item,) = create(http, [*history, TRIGGER], tools=FIND, store=False)["output"]
    return history, item


@pytest.mark.parametrize(
    "settings",
    [{}, {"tool_choice": "required", "reasoning": {"effort": "high"}}, {"text": {"format": {"type": "json_object"}}}],
)
def test_the_summarys_prompt_extends_the_last_one_and_is_not_constrained(engine, http, settings):
    step, (summary, _) = engine.stage(STEP), stage_summary(engine)
    first = create(http, step.marker, tools=FIND, **settings)
    items = [*results(first, summary.marker), TRIGGER]
    create(http, items, previous_response_id=first["id"], tools=FIND, stop="GIST", **settings)
    (prompt,) = summary.prompts
    assert prompt.startswith(f"{step.prompts[0]}{STEP}<|start|>functions.find") and prompt.endswith(BEGUN)
    assert ASKING in prompt
    assert "find" not in summary.requests[0]["sampling_params"].get("ebnf", "")


def test_a_trigger_streams_one_item_and_nothing_of_the_summary(engine, http):
    summary, _ = stage_summary(engine, "GIST " * 100)
    events = stream(http, [user(summary.marker), said("Yes."), TRIGGER])
    kinds = [event["type"].removeprefix("response.") for event in events]
    assert kinds[:3] == ["created", "in_progress", "output_item.added"]
    assert set(kinds[3:-2]) == {"compaction.compacting"} and kinds[-2:] == ["output_item.done", "completed"]
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    (item,) = events[-1]["response"]["output"]
    assert item == events[-2]["item"] and item["encrypted_content"].startswith("dcp1.")
    assert (events[3]["item_id"], events[3]["output_index"]) == (item["id"], 0)
    assert "GIST" not in str(events) and events[-1]["response"]["usage"]["output_tokens"] > 100


def test_the_item_alone_has_the_instructions_and_the_open_request(http, mid_loop):
    _, item = mid_loop
    prompt = rendered(http, [item])
    assert order_in(prompt, "GIST", "TASK", "RULES", "OLD", "ANSWER", "RESULT") == ["RULES", "TASK", "GIST"]


def test_a_history_that_the_client_did_not_cut_is_cut(http, mid_loop):
    history, item = mid_loop
    assert rendered(http, [*history, item]) == rendered(http, [*history, TRIGGER, item]) == rendered(http, [item])


def test_messages_that_the_client_kept_stay_in_the_place_of_the_items_own(http, mid_loop):
    history, item = mid_loop
    prompt = rendered(http, [{"role": "developer", "content": "NEWER"}, user("OLD"), history[3], item, user("NEXT")])
    assert order_in(prompt, "GIST", "NEXT", "TASK", "RULES", "NEWER", "OLD") == ["NEWER", "OLD", "TASK", "GIST", "NEXT"]
    assert prompt.count("TASK") == 1


def test_another_agents_task_is_kept_like_a_users(engine, http):
    summary, _ = stage_summary(engine)
    task = {"type": "agent_message", "author": "root", "content": [{"type": "input_text", "text": "TASK"}]}
    (item,) = create(http, [user("OLD"), said(summary.marker), task, TRIGGER])["output"]
    assert order_in(rendered(http, [item]), "TASK", "GIST", "OLD") == ["GIST", "TASK"]
    assert order_in(rendered(http, [user("OLD"), task, item]), "TASK", "GIST", "OLD") == ["OLD", "GIST", "TASK"]


def test_a_history_of_one_long_message_shrinks_too(engine, http):
    summary, _ = stage_summary(engine)
    history = [user(f"{'filler ' * 20_000} {summary.marker}")]
    first = create(http, [*history, TRIGGER])
    assert "filler" not in rendered(http, [*history, *first["output"]])
    assert "filler" not in rendered(http, "Go on.", previous_response_id=first["id"])


def test_a_second_compaction_summarises_the_first_and_keeps_the_request(engine, http, mid_loop):
    _, item = mid_loop
    summary, _ = stage_summary(engine, "SECOND")
    called = {"type": "function_call", "call_id": "c", "name": "find", "arguments": "{}"}
    later = [item, called, {"type": "function_call_output", "call_id": "c", "output": summary.marker}]
    second = create(http, [*later, TRIGGER], tools=FIND)["output"]
    assert "GIST" in summary.prompts[0]
    assert order_in(rendered(http, [*later, *second]), "GIST", "SECOND", "TASK", "RULES") == ["RULES", "TASK", "SECOND"]


def test_a_stored_chain_starts_anew_after_a_compaction(engine, http):
    summary, after = stage_summary(engine)
    first = create(http, [RULES, user(f"OLD {summary.marker}"), said("Yes."), TRIGGER])
    listed = http.get(f"{RESPONSES}/{first['id']}/input_items").json()["data"]
    assert [item["type"] for item in listed] == ["message"] * 3
    second = create(http, "NEXT", previous_response_id=first["id"])
    assert order_in(after.prompts[0], "NEXT", "GIST", "OLD", "RULES") == ["RULES", "GIST", "NEXT"]
    listed = http.get(f"{RESPONSES}/{second['id']}/input_items", params={"order": "asc"}).json()["data"]
    assert [item.get("role") for item in listed] == ["developer", None, "user"] and listed[1] == first["output"][0]
    assert rendered(http, [{"type": "item_reference", "id": listed[1]["id"]}]) == rendered(http, first["output"])


def test_a_conversation_keeps_its_items_and_is_read_from_the_compaction(engine, http):
    summary, after = stage_summary(engine)
    conversation = wire.post(http, CONVERSATIONS, items=[user(f"OLD {summary.marker}"), said("Yes.")]).json()["id"]
    create(http, [TRIGGER], conversation=conversation)
    create(http, "NEXT", conversation=conversation)
    assert order_in(after.prompts[0], "NEXT", "GIST", "OLD") == ["GIST", "NEXT"]
    assert len(http.get(f"{CONVERSATIONS}/{conversation}/items").json()["data"]) == 5


@pytest.mark.parametrize("other", ["an item", "a turn", "a turn that compacts too"])
def test_what_joins_a_conversation_while_a_turn_compacts_it_is_not_replaced(engine, http, other):
    summary, after = stage_summary(engine, hold_after=1)
    conversation = wire.post(http, CONVERSATIONS, items=[user(f"OLD {summary.marker}"), said("Yes.")]).json()["id"]
    compacting = create(http, [TRIGGER], conversation=conversation, background=True)
    servers.eventually(lambda: summary.requests)
    if other == "an item":
        wire.post(http, f"{CONVERSATIONS}/{conversation}/items", items=[user("ADDED")])
    else:
        create(http, f"ADDED {engine.stage(final('Noted.')).marker}", conversation=conversation)
    if other == "a turn that compacts too":
        create(http, [said(stage_summary(engine, "OTHER")[0].marker), TRIGGER], conversation=conversation)
    summary.release()
    assert ended(http, compacting["id"])["status"] == "completed"
    later = create(http, f"NEXT {after.marker}", conversation=conversation)
    create(http, after.marker, previous_response_id=later["id"])
    for prompt in after.prompts:
        assert order_in(prompt, "NEXT", "ADDED", "GIST", "OLD", "OTHER") == ["GIST", "ADDED", "NEXT"]


def test_the_route_returns_a_window_and_stores_nothing(engine, http):
    summary, _ = stage_summary(engine)
    first = create(http, [user("OLD"), said(summary.marker), user(engine.stage(final("Yes.")).marker)])
    body = {"model": "gpt-oss", "previous_response_id": first["id"], "input": [said(summary.marker), user("NEW")]}
    compacted = wire.post(http, COMPACT, **body).json()
    assert compacted.keys() == {"id", "object", "created_at", "output", "usage"}
    assert "OLD" in summary.prompts[0] and "NEW" not in summary.prompts[0]
    assert order_in(rendered(http, compacted["output"]), "NEW", "GIST", "OLD") == ["GIST", "NEW"]
    assert http.get(f"{RESPONSES}/{compacted['id']}").status_code == 404


def managed(threshold):
    return {"context_management": [{"type": "compaction", "compact_threshold": threshold}], "store": False}


def test_a_prompt_over_the_threshold_is_compacted_and_then_answered(engine, http):
    summary, after = stage_summary(engine)
    history = [RULES, user(f"{'filler ' * 2000} {summary.marker}"), said("Yes."), user("NEW " * 400)]
    events = stream(http, history, **managed(1000))
    assert wire.responses_stream(events).text == "Done."
    response = events[-1]["response"]
    assert [item["type"] for item in response["output"]] == ["compaction", "message"]
    assert order_in(after.prompts[0], "NEW " * 400, "GIST", "filler", "RULES") == ["RULES", "GIST", "NEW " * 400]
    prompts = [*summary.requests, *after.requests]
    assert response["usage"]["input_tokens"] == sum(len(request["input_ids"]) for request in prompts)

    for kept in history, []:
        later = create(http, [*kept, *response["output"], user("LATER")], **managed(1000))
        assert [item["type"] for item in later["output"]] == ["message"]
        assert after.prompts[-1].startswith(f"{after.prompts[0]}<|channel|>final<|message|>Done.")


@pytest.mark.parametrize(
    ("limit", "summary_words", "expected"),
    [(20, 500, ["message"]), (600, 500, ["compaction", "message"]), (600, 700, [])],
    ids=["too few to compact", "shared", "all for the summary"],
)
def test_a_summary_counts_against_the_limit_on_output(engine, http, limit, summary_words, expected):
    answer = engine.stage(final("word " * 999))
    summary = engine.stage(f"{' word' * summary_words} {answer.marker}<|return|>")
    history = [user(f"{'filler ' * 2000} {summary.marker}"), said("Yes."), user("NEW")]
    if limit == 20:
        history.append(user(answer.marker))
    response = create(http, history, max_output_tokens=limit, **managed(1000))
    assert (response["status"], response["usage"]["output_tokens"]) == ("incomplete", limit)
    assert [item["type"] for item in response["output"]] == expected


def test_a_compaction_that_the_limit_cuts_off_is_incomplete(engine, http):
    history = [user(stage_summary(engine)[0].marker), said("Yes.")]
    response = create(http, [*history, TRIGGER], max_output_tokens=2)
    assert (response["status"], response["output"], response["usage"]["output_tokens"]) == ("incomplete", [], 2)
    body = {"model": "gpt-oss", "input": history, "max_output_tokens": 2}
    assert refusal(http.post(COMPACT, json=body)) == (400, "invalid_request", "max_output_tokens")


@pytest.mark.parametrize("history", ["the item alone", "all of it", "stored"])
def test_the_tools_that_a_history_brought_outlive_its_compaction(engine, http, history):
    summary, _ = stage_summary(engine)
    patch = {"type": "function", "name": "patch", "description": "PATCHES", "defer_loading": True}
    tools = [{"type": "tool_search", "execution": "client"}, patch]
    search = {"type": "tool_search_call", "call_id": "s", "arguments": {}}
    found = {"type": "tool_search_output", "call_id": "s", "tools": [patch]}
    items = [{"type": "additional_tools", "tools": FIND}, user("TASK"), search, found, said(summary.marker)]
    first = create(http, [*items, TRIGGER], tools=tools)
    before = {"the item alone": first["output"], "all of it": [*items, *first["output"]], "stored": []}[history]
    previous = first["id"] if history == "stored" else None
    prompt = rendered(http, [*before, user("NEXT")], tools=tools, previous_response_id=previous)
    assert "type patch" not in summary.prompts[0] and (prompt.count("type patch"), prompt.count("type find")) == (1, 1)


@pytest.mark.parametrize(("history", "threshold"), [([user("A"), said("B")], 1000), ([user("word " * 99)], 10)])
def test_nothing_is_compacted_below_the_threshold_or_before_the_first_answer(http, history, threshold):
    response = create(http, [*history, user("C")], **managed(threshold))
    assert [item["type"] for item in response["output"]] == ["message"]


@pytest.mark.slow
def test_a_history_that_outgrew_the_context_is_summarised_in_parts_and_all_of_it_is_read(engine, http):
    step = engine.stage(STEP)
    summary = engine.stage("<|return|>")
    summary.turns = [engine.encode(f" GIST {summary.marker}<|return|>")]
    first = create(http, f"TASK {step.marker}", tools=FIND)
    lines = [f"line{number}" for number in range(o200k.CONTEXT // 2)]
    result = results(first, f"{summary.marker} {' '.join(lines)}")
    response = create(http, [*result, TRIGGER], previous_response_id=first["id"], tools=FIND)
    assert response["status"] == "completed" and len(summary.prompts) > 1
    assert all("GIST" in prompt for prompt in summary.prompts[1:])
    pieces = [prompt.partition(ASKING)[0].split("<|start|>user<|message|>")[2:] for prompt in summary.prompts]
    assert " ".join(lines) in "".join(piece.removesuffix("<|end|>") for each in pieces for piece in each)
    assert order_in(rendered(http, response["output"]), "GIST", "TASK", "line") == ["TASK", "GIST"]


FAILURES = {
    "empty": (" <|return|>", {}),
    "cut-off": (" GIST and", {}),
    "engine": (" GIST " * 9 + "<|return|>", {"die_after": 3}),
}


@pytest.mark.parametrize(("output", "options"), FAILURES.values(), ids=FAILURES)
def test_a_failed_compaction_gives_no_item_and_loses_no_history(engine, http, output, options):
    history = [user(f"OLD {engine.stage(output, **options).marker}"), said("Yes.")]
    failed = stream(http, [*history, TRIGGER])[-1]["response"]
    assert (failed["status"], failed["output"]) == ("failed", [])
    assert rendered(http, "NEXT", previous_response_id=failed["id"]) == rendered(http, [*history, user("NEXT")])
    assert http.post(COMPACT, json={"model": "gpt-oss", "input": history}).status_code == 502


def test_a_response_whose_automatic_compaction_fails_answers_from_the_whole_history(engine, http):
    answer = engine.stage(final("Done."))
    history = [user(f"OLD {engine.stage(' GIST and').marker}"), said("Yes."), user(answer.marker)]
    response = create(http, history, **managed(10))
    assert (response["status"], [item["type"] for item in response["output"]]) == ("completed", ["message"])
    assert "OLD" in answer.prompts[0]


def test_what_cannot_be_compacted_or_opened_is_refused(http, mid_loop):
    history, item = mid_loop
    sealed_reasoning = history[4]["encrypted_content"]
    unopened = "invalid_encrypted_content", "input[0].encrypted_content"
    for body, expected in [
        ({"input": [TRIGGER]}, ("invalid_request", "input")),
        ({"input": [TRIGGER, user("Hi.")]}, ("invalid_request", "input[0]")),
        ({"input": [user("Hi."), TRIGGER], "generate": False}, ("invalid_request", "input")),
        (
            {"input": "Hi.", "context_management": [{"type": "other"}]},
            ("invalid_request", "context_management[0].type"),
        ),
        ({"input": [item | {"encrypted_content": "gAAAAAB"}]}, unopened),
        ({"input": [item | {"encrypted_content": sealed_reasoning}]}, unopened),
        ({"input": [item | {"encrypted_content": "dcp" + sealed_reasoning[3:]}]}, unopened),
        ({"input": [item | {"type": "reasoning"}]}, unopened),
    ]:
        assert refusal(http.post(RESPONSES, json=body)) == (400, *expected)
    assert refusal(http.post(COMPACT, json={"model": "gpt-oss", "input": "Hi.", "stream": True}))[2] == "stream"


@pytest.mark.slow
def test_an_item_opens_on_another_replica(engine, server, mid_loop):
    _, item = mid_loop
    (database,) = server.home.rglob("responses.db")
    with servers.attached(engine, "--store", f"sqlite:///{database}") as replica:
        assert "GIST" in rendered(replica.http, [item])
