import pytest

from tests.support.harmony import final
from tests.support.responses import FIND, create, stream


@pytest.mark.parametrize("asking", [{"generate": False}, {"generate": True, "prompt_cache_options": {"prewarm": True}}])
def test_a_warm_up_prefills_its_prompt_and_gives_no_output(engine, http, asking):
    play = engine.stage(final("Yes."))
    events = stream(http, play.marker, tools=FIND, cache_salt="mine", **asking)
    assert [event["type"] for event in events] == ["response.created", "response.in_progress", "response.completed"]
    warm = events[-1]["response"]
    (request,) = play.requests
    assert (request["sampling_params"]["max_new_tokens"], request["cache_salt"]) == (1, "mine")
    assert (warm["output"], warm["usage"]["output_tokens"]) == ([], 0)
    assert warm["usage"]["input_tokens"] == warm["usage"]["total_tokens"] == len(request["input_ids"])

    assert create(http, [], previous_response_id=warm["id"], tools=FIND)["output"][0]["content"][0]["text"] == "Yes."
    assert play.prompts[0] == play.prompts[1]


def test_tools_alone_can_be_warmed_up(engine, http):
    play = engine.stage(final("Yes."))
    tools = [FIND[0] | {"description": play.marker}]
    warm = create(http, [], tools=tools, generate=False)
    create(http, "Hi.", tools=tools, previous_response_id=warm["id"])
    assert play.prompts[1] == play.prompts[0].replace("user<|message|><|end|>", "user<|message|>Hi.<|end|>")
