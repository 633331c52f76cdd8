"""A reply's exact ids and their logprobs, on Chat and on plain completions."""

import pytest

from tests.support import pages, wire
from tests.support.harmony import call, final, think

COMPLETIONS = "/v1/completions"
OUTPUT = think("想 it 🦩 over.") + final("A 🦩, surely.")
whole_and_streamed = pytest.mark.parametrize("stream", [False, True])


def gathered(http, path, stream, **body):
    """The choices, with each list and text that a stream sends in pieces joined up."""
    response = wire.post(http, path, stream=stream, **body)
    choices = {}
    for chunk in wire.events(response) if stream else [response.json()]:
        for piece in chunk["choices"]:
            choice = choices.setdefault(piece.pop("index"), {})
            assert not choice.get("finish_reason")
            fields = piece | (piece.get("logprobs") or {})
            for name, value in fields.items():
                if isinstance(value, list | str):
                    choice[name] = choice[name] + value if name in choice else value
    return [choices[index] for index in range(len(choices))]


def chat(http, stream, play, **body):
    return gathered(http, wire.CHAT, stream, messages=[{"role": "user", "content": play.marker}], **body)


@whole_and_streamed
@pytest.mark.parametrize("step", [1, 5])
def test_chat_has_every_id_with_its_logprob(engine, http, stream, step):
    play = engine.stage(OUTPUT, step=step)
    choices = chat(http, stream, play, return_token_ids=True, logprobs=True, top_logprobs=2, n=2)
    assert len(choices) == 2
    for choice in choices:
        assert choice["prompt_token_ids"] == play.requests[0]["input_ids"]
        assert choice["response_token_ids"] == play.turns[0]
        assert len(choice["content"]) == len(play.turns[0])
        assert b"".join(bytes(entry["bytes"]) for entry in choice["content"]).decode() == OUTPUT
        assert {len(entry["top_logprobs"]) for entry in choice["content"]} == {2}


@pytest.mark.parametrize("mode", ["chat", "chat-stream"])
def test_asking_for_ids_changes_nothing_else(engine, http, mode):
    play = engine.stage(think("Look.") + call("find", '{"q": "🦩"}'))
    plain, exact = (
        wire.ask(http, mode, play.marker, tools=wire.tools(mode, "find"), return_token_ids=asked)
        for asked in (False, True)
    )
    assert (exact.reasoning, exact.calls, exact.finish) == (plain.reasoning, plain.calls, "tool_calls")
    assert "token_ids" not in str(plain.raw)


def test_a_streamed_id_comes_with_the_text_that_it_completes(engine, http):
    play = engine.stage(final("One two"))
    chunks = wire.ask(http, "chat-stream", play.marker, return_token_ids=True).raw
    with_text = [choice for chunk in chunks for choice in chunk["choices"] if choice["delta"].get("content")]
    assert [choice["response_token_ids"] for choice in with_text] == [engine.encode("One"), engine.encode(" two")]


@whole_and_streamed
def test_the_ids_end_with_the_token_that_completes_a_stop_string(engine, http, stream):
    play = engine.stage(final("One two three four"), step=50)
    (choice,) = chat(http, stream, play, return_token_ids=True, stop="two th")
    assert choice["response_token_ids"] == play.turns[0][:-2]


@whole_and_streamed
def test_the_ids_in_sglext(engine, http, stream):
    play = engine.stage(OUTPUT)
    body = {"return_input_ids_in_sglext": True, "return_output_ids_in_sglext": True, "n": 2}
    raw = wire.ask(http, "chat-stream" if stream else "chat", play.marker, **body).raw
    last = raw[-1] if stream else raw
    assert last["sglext"] == {"input_ids": play.requests[0]["input_ids"], "output_ids": play.turns * 2}


@whole_and_streamed
def test_chat_scores_its_prompt_once_for_all_choices(engine, http, stream):
    play = engine.stage(OUTPUT)
    body = {"return_prompt_token_ids": True, "prompt_logprobs": 2, "logprobs": True, "n": 2}
    for choice in chat(http, stream, play, **body):
        first, *rest = choice["prompt_logprobs"]
        own = [entry[str(token)] for entry, token in zip(rest, choice["prompt_token_ids"][1:], strict=True)]
        assert first is None and {(each["logprob"], each["rank"]) for each in own} == {(-0.25, 1)}
        assert {len(entry) for entry in rest} == {2}
        assert "response_token_ids" not in choice and not any(entry["top_logprobs"] for entry in choice["content"])
    assert [request.get("logprob_start_len") for request in play.requests] == [0, None]


@whole_and_streamed
def test_completions_have_the_ids_of_each_prompt(engine, http, stream):
    plays = [engine.stage(f"{word} 🦩<|endoftext|>") for word in ("one", "two")]
    choices = gathered(http, COMPLETIONS, stream, prompt=[play.marker for play in plays], return_token_ids=True)
    assert [choice["prompt_token_ids"] for choice in choices] == [engine.encode(play.marker) for play in plays]
    assert [choice["token_ids"] for choice in choices] == [play.turns[0] for play in plays]
    assert [choice["text"] for choice in choices] == ["one 🦩", "two 🦩"]


@whole_and_streamed
@pytest.mark.parametrize("output", ["<|endoftext|>", " and 静 more<|endoftext|>"])
def test_an_echo_has_a_logprob_for_every_token(engine, http, stream, output):
    """lm-eval drops the last entry, as that of the token drawn. So a stop token needs one too."""
    play = engine.stage(output)
    prompt = engine.encode(f"<|start|>静夜 🦩{play.marker}")
    (choice,) = gathered(http, COMPLETIONS, stream, prompt=prompt, echo=True, logprobs=1)
    assert choice["token_logprobs"] == [None, *[-0.25] * (len(prompt) - 1), *[-0.5] * len(play.turns[0])]
    assert choice["top_logprobs"][0] is None and choice["tokens"][-1] == "<|endoftext|>"
    assert choice["text_offset"][-1] == len(choice["text"])
    for token, offset in list(zip(choice["tokens"], choice["text_offset"], strict=True))[:-1]:
        assert "\ufffd" in token or choice["text"].startswith(token, offset)


@whole_and_streamed
def test_a_limit_of_no_tokens_only_scores_the_prompt(engine, http, stream):
    play = engine.stage("more")
    (choice,) = gathered(http, COMPLETIONS, stream, prompt=play.marker, echo=True, logprobs=0, max_tokens=0)
    assert (choice["text"], "".join(choice["tokens"]), choice["finish_reason"]) == (play.marker, play.marker, "length")


def test_the_pages_agent_run_is_one_sequence(engine, server):
    asking = think("想 it over.") + call("get_time", "{ }")
    play = engine.stage(asking, asking, final("Noon."))
    (example,) = pages.code_blocks(pages.section("tokens.md", "An agent's run as one sequence"))
    run = {}
    exec(example.replace("http://127.0.0.1:30000", server.url).replace("What time is it?", play.marker), run)
    drawn = [token for token, logprob in zip(run["sequence"], run["logprobs"], strict=True) if logprob is not None]
    assert drawn == [token for turn in play.turns for token in turn]
