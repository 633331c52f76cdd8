"""A client chooses the ids of its items, and may use one for several."""

import random

import pytest

from tests.support import wire
from tests.support.harmony import call, final, think
from tests.support.responses import CONVERSATIONS, FIND, create, refusal, results, texts, user
from tests.support.wire import RESPONSES


def numbered(ids):
    return [user(str(number)) | {"id": item_id} for number, item_id in enumerate(ids)]


def stored_prompt(http, response):
    reply = http.get(f"{RESPONSES}/{response['id']}/prompt")
    assert reply.status_code == 200, reply.text
    return reply.json()["text"]


@pytest.mark.parametrize("choices", [["msg_a"], ["msg_a", "msg_b", "msg_a_again_2", None]])
def test_paging_gives_every_item_once(server, choices):
    items = numbered(random.Random(0).choices(choices, k=23))
    conversation = wire.post(server.http, CONVERSATIONS, items=items[:12]).json()["id"]
    response = create(server.http, items[12:], conversation=conversation)
    sdk, expected = server.sdk(), [str(number) for number in range(23)]
    for order, direction in ("asc", 1), ("desc", -1):
        of_response = [item.to_dict() for item in sdk.responses.input_items.list(response["id"], limit=4, order=order)]
        of_conversation = [item.to_dict() for item in sdk.conversations.items.list(conversation, limit=4, order=order)]
        assert texts(of_response)[::direction] == expected
        assert texts(of_conversation)[::direction] == [*expected, "Hello."]


def test_a_repeat_is_read_and_deleted_by_its_listed_id(http):
    conversation = wire.post(http, CONVERSATIONS, items=numbered(["msg_a"] * 3)).json()["id"]
    url = f"{CONVERSATIONS}/{conversation}/items"
    listed = http.get(url, params={"order": "asc"}).json()["data"]
    assert listed[0]["id"] == "msg_a"
    assert [http.get(f"{url}/{item['id']}").json() for item in listed] == listed
    assert http.delete(f"{url}/{listed[1]['id']}").status_code == 200
    assert texts(http.get(url).json()["data"]) == ["2", "0"]
    assert http.get(f"{url}/msg_a_again_{'9' * 30}").status_code == 404


def test_a_stored_prompt_has_the_responses_own_items(engine, http):
    play = engine.stage(think("Plan.") + call("find", '{ "a":1 }'), final("Found."))
    create(http, [user("Another conversation.") | {"id": "msg_1"}])
    settings = {"instructions": "Be brief.", "tools": FIND, "reasoning": {"effort": "low"}}
    first = create(http, [user("Edited.") | {"id": "msg_1"}, user(play.marker) | {"id": "msg_1"}], **settings)
    second = create(http, results(first), previous_response_id=first["id"], **settings)
    conversation = wire.post(http, CONVERSATIONS, items=[user("Kept.") | {"id": "msg_1"}]).json()["id"]
    third = create(http, play.marker, conversation=conversation, **settings)
    http.delete(f"{CONVERSATIONS}/{conversation}/items/msg_1")
    assert [stored_prompt(http, response) for response in (first, second, third)] == play.prompts
    assert refusal(http.get(f"{RESPONSES}/resp_unknown/prompt"))[0] == 404


def test_a_stored_prompt_is_the_one_after_the_responses_own_compaction(engine, http):
    after = engine.stage(final("Done."))
    summary = engine.stage(f" GIST {after.marker}<|return|>")
    history = [user("filler " * 3000), {"role": "assistant", "content": summary.marker}, user("Go on.")]
    response = create(http, history, context_management=[{"type": "compaction", "compact_threshold": 2000}])
    assert [stored_prompt(http, response)] == after.prompts
