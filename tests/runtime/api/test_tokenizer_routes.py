import pytest

from runtime import limits
from tests.support import o200k, wire

TEXT = "<|start|>user 静夜 🦩<|end|>"


@pytest.mark.parametrize("prefix", ["", "/v1"])
def test_text_goes_to_ids_and_back(engine, http, prefix):
    ids = engine.encode(TEXT)
    reply = wire.post(http, f"{prefix}/tokenize", prompt=TEXT).json()
    assert reply == {"tokens": ids, "count": len(ids), "max_model_len": o200k.CONTEXT - 6}
    whole = wire.post(http, f"{prefix}/detokenize", tokens=ids, skip_special_tokens=False).json()
    assert whole == {"text": TEXT, "prompt": TEXT}


def test_lists(engine, http):
    ids = engine.encode(TEXT)
    reply = wire.post(http, "/tokenize", prompt=[TEXT, ""]).json()
    assert (reply["tokens"], reply["count"]) == ([ids, []], [len(ids), 0])
    assert wire.post(http, "/detokenize", tokens=[ids, []]).json()["text"] == ["user 静夜 🦩", ""]
    assert wire.post(http, "/detokenize", tokens=[]).json()["text"] == ""


def test_messages_give_the_prompt_that_the_engine_gets(engine, http):
    play = engine.stage("<|return|>")
    body = {"messages": [{"role": "user", "content": TEXT + play.marker}], "tools": wire.tools("chat", "find")}
    wire.post(http, wire.CHAT, **body)
    assert wire.post(http, "/tokenize", **body).json()["tokens"] == play.requests[0]["input_ids"]


def test_the_eos_token_encodes_to_one_id(http):
    """That is how lm-eval finds the id."""
    eos = http.get("/tokenizer_info").json()["eos_token"]
    assert wire.post(http, "/tokenize", prompt=eos, add_special_tokens=False).json()["count"] == 1


@pytest.mark.parametrize(
    ("path", "body", "param"),
    [
        ("/tokenize", {}, "prompt"),
        ("/tokenize", {"prompt": "a", "messages": []}, "prompt"),
        ("/tokenize", {"prompt": ["a" * (limits.MAX_TOKENIZED_CHARACTERS // 2 + 1)] * 2}, "prompt"),
        ("/detokenize", {"tokens": [10**7]}, "tokens"),
        ("/detokenize", {"tokens": [[1], [-1]]}, "tokens"),
        ("/detokenize", {"tokens": [1, [1]]}, "tokens[1]"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_names_its_field(http, path, body, param):
    assert wire.error_of(http.post(path, json=body))["param"] == param
