import pytest
from openai.types import Completion

from runtime.generation.caller import Caller
from runtime.generation.plan import Sampling
from runtime.limits import MAX_CHOICES
from tests.support import wire
from tests.support.every_format import SETUPS
from tests.support.stepped_engine import serve

PATH = "/v1/completions"
TEXT = "静夜思 🦩🦩 is 100% tea time, too"


def complete(http, stream, **body):
    """Each choice's text, finish reason and logprobs."""
    response = wire.post(http, PATH, stream=stream, **body)
    choices = {}
    for chunk in wire.events(response) if stream else [response.json()]:
        assert chunk["object"] == "text_completion"
        for piece in chunk["choices"]:
            text, finish, logprobs = choices.get(piece["index"], ("", None, {}))
            assert finish is None
            for name, values in (piece["logprobs"] or {}).items():
                logprobs.setdefault(name, []).extend(values)
            choices[piece["index"]] = text + piece["text"], piece["finish_reason"], logprobs
    return [choices[index] for index in range(len(choices))]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("as_ids", [False, True])
def test_text_or_ids_go_in_untouched_and_whole_characters_come_out(engine, http, stream, as_ids):
    play = engine.stage(TEXT + "<|endoftext|>")
    prompt = engine.encode(play.marker) if as_ids else play.marker
    assert complete(http, stream, prompt=prompt, max_tokens=None) == [(TEXT, "stop", {})]
    assert play.prompts == [play.marker]


@pytest.mark.parametrize("stream", [False, True])
def test_choices_are_numbered_prompt_by_prompt_and_can_echo(engine, http, stream):
    first, second = (engine.stage(f"{word}<|endoftext|>").marker for word in ("one", "two"))
    choices = complete(http, stream, prompt=[first, engine.encode(second)], n=2, echo=True)
    assert [text for text, _, _ in choices] == [first + "one"] * 2 + [second + "two"] * 2


def test_the_default_limit_is_openais_16_tokens(engine, http):
    reply = Completion.model_validate(wire.post(http, PATH, prompt=engine.stage(" a" * 20).marker).json())
    assert (reply.choices[0].text, reply.choices[0].finish_reason) == (" a" * 16, "length")
    assert reply.usage.completion_tokens == 16


@pytest.mark.parametrize(("stop", "text"), [("time,", TEXT.partition("time")[0]), ("a timer", TEXT)])
def test_logprobs_are_the_same_streamed_or_whole(engine, http, stop, text):
    body = {"prompt": engine.stage(TEXT + "<|endoftext|>").marker, "logprobs": 1, "max_tokens": 99, "stop": stop}
    (whole,) = complete(http, False, **body)
    assert complete(http, True, **body) == [whole]
    assert whole[0] == text
    for token, offset in zip(whole[2]["tokens"], whole[2]["text_offset"], strict=True):
        assert "\ufffd" in token or TEXT.startswith(token, offset)


def test_a_templated_prompt_keeps_its_control_tokens(engine, http):
    play = engine.stage("<|endoftext|>")
    prompt = f"<|start|>user<|message|>{play.marker}<|end|><|start|>assistant"
    complete(http, False, prompt=prompt)
    assert play.requests[0]["input_ids"] == engine.encode(prompt)


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"prompt": None}, "prompt"),
        ({"prompt": ""}, "prompt"),
        ({"prompt": []}, "prompt"),
        ({"prompt": [[]]}, "prompt[0]"),
        ({"prompt": [1, "a"]}, "prompt[1]"),
        ({"prompt": [-1]}, "prompt"),
        ({"prompt": [10**7]}, "prompt"),
        ({"prompt": [1] * 140_000}, "prompt"),
        ({"prompt": ["a", "b"], "n": MAX_CHOICES}, "prompt"),
        ({"suffix": "end"}, "suffix"),
        ({"best_of": 2}, "best_of"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"echo": True, "logprobs": 0, "prompt_logprobs": 1}, "prompt_logprobs"),
        ({"prompt": [1] * 20_000, "prompt_logprobs": 20}, "prompt_logprobs"),
        ({"regex": "("}, "regex"),
        ({"skip_special_tokens": False}, "skip_special_tokens"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_names_its_field(http, body, param):
    assert wire.error_of(http.post(PATH, json={"prompt": "Hi.", "stream": True} | body))["param"] == param


@pytest.mark.parametrize("body", [{"regex": "russet+"}, {"json_schema": '{"const": "russet"}'}], ids=str)
def test_a_shape_holds_every_prompts_whole_output(engine, http, body):
    play = engine.stage("russet")
    complete(http, False, prompt=[play.marker] * 2, **body)
    assert ["russet" in request["sampling_params"]["ebnf"] for request in play.requests] == [True, True]


def test_a_stop_token_is_left_out(engine, http):
    play = engine.stage("One two three")
    assert complete(http, True, prompt=play.marker, stop_token_ids=engine.encode(" two"))[0][:2] == ("One", "stop")


@pytest.mark.parametrize("prompt", ["Hi", "<|begin_of_text|>Hi"])
async def test_a_prompt_starts_with_one_bos_whether_or_not_it_spells_one(monkeypatch, prompt):
    service = serve(next(setup for setup in SETUPS if setup.label == "json").load())
    monkeypatch.setattr(service.vocabulary, "leading_tokens", [service.vocabulary.control("<|begin_of_text|>")])
    plan = await service.plan_plain(Caller(), [prompt], Sampling())
    assert service.vocabulary.decode(plan.prompts[0].prompt) == "<|begin_of_text|>Hi"
