import random

import pytest

from parsers.conversation import Assistant, Call, ToolResult, User
from parsers.errors import InvalidRequestError
from runtime.prompting import pairing
from runtime.prompting.pairing import NO_RESULT, pair_results, unpaired_result

ASIDE = User(["By the way."])


def reply(*calls):
    """Each call is `id:name`."""
    return Assistant([Call(*call.split(":"), "{}") for call in calls])


def result(call_id, text, name=None):
    return unpaired_result(call_id, [text], name)


def shown(*messages):
    paired = pair_results(messages, str)
    inputs = [message for message in paired if not isinstance(message, Assistant)]
    return [f"{each.call.name}={each.content[0]}" if isinstance(each, ToolResult) else each for each in inputs]


@pytest.mark.parametrize(
    "messages",
    [
        [reply("a:f", "b:g"), result("b", "2"), result("a", "1")],
        [reply("a:f"), reply("b:g"), result("b", "2"), result("a", "1")],
        [reply("a:f", "a:g"), result("a", "1"), result("a", "2")],
        [reply("a:f", "a:g"), result("a", "2", "g"), result("a", "1", "f")],
        [reply(":f", ":g"), result("", "1"), result(None, "2")],
        [reply(":f", ":g"), result("x", "1"), result("y", "2")],
        [reply("a:f", "b:g"), result(None, "2"), result("a", "1")],
        [reply("a:f"), result("a", "1"), reply("a:g"), result("a", "2")],
        [reply("a:f"), ASIDE, reply("b:g"), ASIDE, Assistant([]), result("a", "1"), result("b", "2")],
    ],
)
def test_each_result_finds_its_call(messages):
    assert [each for each in shown(*messages) if each != ASIDE] == ["f=1", "g=2"]


def test_other_messages_keep_their_places():
    assert shown(reply("a:f", "b:g"), result("b", "2"), ASIDE, result("a", "1")) == ["f=1", ASIDE, "g=2"]


def test_a_missing_result_does_not_move_the_next_one_up():
    assert shown(reply("a:f", "b:g", "c:h"), result("b", "2")) == [f"f={NO_RESULT}", "g=2"]


def test_a_second_result_follows_the_others():
    results = result("a", "1"), result("a", "more"), result("b", "2")
    assert shown(reply("a:f", "b:g"), *results) == ["f=1", "g=2", "f=more"]


@pytest.mark.parametrize("call_id", ["z", None])
def test_a_result_that_answers_nothing_is_refused_at_its_index(call_id):
    with pytest.raises(InvalidRequestError) as refusal:
        shown(reply("a:f"), result("a", "1"), result(call_id, "2"))
    assert refusal.value.param == "2"


def test_any_ids_in_any_order_end_up_distinct_and_in_call_order():
    rng = random.Random(0)
    for _ in range(200):
        messages = []
        for _ in range(rng.randint(1, 3)):
            ids = rng.choices(["", "a", "b", "c"], k=rng.randint(1, 4))
            results = [result(call_id, f"t{at}", f"t{at}") for at, call_id in enumerate(ids)]
            earlier = pair_results(messages, str)
            messages += [reply(*(f"{call_id}:t{at}" for at, call_id in enumerate(ids))), *rng.sample(results, len(ids))]
            paired = pair_results(messages, str)
            assert paired[: len(earlier)] == earlier
            calls = paired[len(earlier)].calls
            assert len({call.id for call in calls}) == len(calls)
            assert paired[len(earlier) + 1 :] == [ToolResult(call, [call.name]) for call in calls]


def test_the_short_way_pairs_as_the_long_one_does(monkeypatch):
    chance = random.Random(1)
    histories = []
    for _ in range(500):
        history = []
        for number in range(chance.randrange(1, 4)):
            ids = [chance.choice([f"c{number}{n}"] * 9 + ["", "c00"]) for n in range(chance.randrange(3))]
            answered = ids[: chance.choice([3, 3, 1])][:: chance.choice([1, 1, 1, -1])]
            history += [Assistant([Call(each, "f", "{}") for each in ids]), *[User(["Hi."])][: chance.random() < 0.2]]
            history += [pairing.unpaired_result(each, [each], chance.choice([None, "f", "g"])) for each in answered]
        histories.append(history)
    assert 100 < sum(pairing._paired_if_in_order(history) is not None for history in histories) < 400
    paired = [pairing.pair_results(history, str) for history in histories]
    monkeypatch.setattr(pairing, "_paired_if_in_order", lambda _: None)
    assert paired == [pairing.pair_results(history, str) for history in histories]
