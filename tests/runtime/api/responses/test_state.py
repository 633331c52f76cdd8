"""Stored responses and conversations, on one server."""

import openai
import pytest
from openai.types.conversations import ConversationItemList
from openai.types.responses import ResponseItemList

from tests.support import wire
from tests.support.harmony import call, final, think
from tests.support.responses import CONVERSATIONS, FIND, create, live, refusal, results, retrieve, texts, until, user
from tests.support.servers import eventually
from tests.support.wire import RESPONSES


def test_the_default_store_is_a_private_file_in_the_data_folder(server):
    modes = [(server.home / "descant" / name).stat().st_mode & 0o777 for name in ("responses.db", "sealing.key")]
    assert modes == [0o600, 0o600]


def test_a_response_is_retrieved_until_it_is_deleted(http):
    response = create(http, "Hi.")
    url = f"{RESPONSES}/{response['id']}"
    assert retrieve(http, response["id"]) == response
    assert http.delete(url).json() == {"id": response["id"], "object": "response", "deleted": True}
    replies = http.get(url), http.delete(url), http.get(f"{url}/input_items"), http.post(f"{url}/cancel")
    assert [reply.status_code for reply in replies] == [404] * 4


def test_a_continuation_has_the_history_but_not_the_instructions(engine, http):
    first = create(http, "FIRST", instructions="OLD-RULE")
    play = engine.stage(final("Yes."))
    second = create(http, play.marker, instructions="NEW-RULE", previous_response_id=first["id"], store=False)
    assert [word in play.prompts[0] for word in ("FIRST", "Hello.", "NEW-RULE", "OLD-RULE")] == [
        True,
        True,
        True,
        False,
    ]
    assert second["previous_response_id"] == first["id"]
    assert http.get(f"{RESPONSES}/{second['id']}").status_code == 404


def test_input_items_page_in_both_orders_and_include_earlier_turns(server):
    first = create(server.http, [user(str(number)) for number in range(4)])
    second = create(server.http, "last", previous_response_id=first["id"])
    expected, listing = ["0", "1", "2", "3", "Hello.", "last"], server.sdk().responses.input_items.list
    assert texts(item.to_dict() for item in listing(second["id"], limit=2, order="asc")) == expected
    assert texts(item.to_dict() for item in listing(second["id"], limit=4)) == expected[::-1]
    url = f"{RESPONSES}/{second['id']}/input_items"
    page = ResponseItemList.model_validate(server.http.get(url, params={"limit": 5}).json())
    assert (page.has_more, page.first_id, page.last_id) == (True, page.data[0].id, page.data[4].id)
    assert refusal(server.http.get(url, params={"limit": 101}))[::2] == (400, "limit")
    assert refusal(server.http.get(url, params={"after": "msg_unknown"}))[::2] == (404, "after")


def test_a_listed_input_item_can_be_referenced(engine, http):
    play = engine.stage(final("Yes."))
    first = create(http, play.marker)
    item_id = http.get(f"{RESPONSES}/{first['id']}/input_items").json()["first_id"]
    create(http, [{"id": item_id}])
    assert play.prompts[1] == play.prompts[0]


def test_a_client_that_leaves_cancels_its_response(engine, http):
    play = engine.stage(final("word " * 20), hold_after=8)
    with live(http, input=play.marker) as events:
        response_id = until(events, "response.output_text.delta")[0]["response"]["id"]
        follow_up = http.post(RESPONSES, json={"input": "Go on.", "previous_response_id": response_id})
        assert refusal(follow_up)[::2] == (400, "previous_response_id")
    eventually(lambda: play.aborts and retrieve(http, response_id)["status"] == "cancelled")


def test_a_conversation_through_the_sdk(server):
    conversations = server.sdk().conversations
    made = conversations.create(items=[user("0")], metadata={"topic": "a"})
    assert conversations.retrieve(made.id) == made and made.metadata == {"topic": "a"}
    conversations.update(made.id, metadata={"topic": "b"})
    assert conversations.retrieve(made.id).metadata == {"topic": "b"}
    added = conversations.items.create(made.id, items=[user("1"), user("1"), user("2")]).data
    assert conversations.items.retrieve(added[0].id, conversation_id=made.id) == added[0]
    assert conversations.items.delete(added[0].id, conversation_id=made.id).id == made.id
    assert texts(item.to_dict() for item in conversations.items.list(made.id, limit=2)) == ["2", "1", "0"]
    with pytest.raises(openai.NotFoundError):
        conversations.items.retrieve(added[0].id, conversation_id=made.id)
    assert conversations.delete(made.id).deleted
    with pytest.raises(openai.NotFoundError):
        conversations.items.list(made.id)


def test_responses_read_and_extend_their_conversation_unless_they_fail(engine, http):
    conversation = wire.post(http, CONVERSATIONS, items=[user("SEED")]).json()["id"]
    play = engine.stage(think("MY-PLAN") + call("find", "{}"), final("Found."))
    first = create(http, play.marker, tools=FIND, conversation=conversation)
    failing = {"input": engine.stage(final("Lost."), die_after=4).marker, "conversation": conversation}
    assert http.post(RESPONSES, json=failing).status_code >= 500
    second = create(http, results(first), tools=FIND, conversation={"id": conversation})
    assert second["conversation"] == {"id": conversation}
    assert "SEED" in play.prompts[1] and "MY-PLAN" in play.prompts[1]
    http.delete(f"{RESPONSES}/{first['id']}")
    listed = ConversationItemList.model_validate(http.get(f"{CONVERSATIONS}/{conversation}/items?order=asc").json())
    kinds = ["message", "message", "reasoning", "function_call", "function_call_output", "message"]
    assert [item.type for item in listed.data] == kinds
