"""Images through real SGLang, on a tiny checkpoint with Llama 3.2 Vision's architecture."""

import pytest

from tests.support import checkpoints, real_engine, wire
from tests.support.pictures import data_url, picture

pytestmark = pytest.mark.sglang


@pytest.fixture(scope="module")
def http():
    with real_engine.serving(checkpoints.llama_vision()) as server:
        yield server.http


def about(colour, text="What is this?"):
    url = data_url(picture(colour, size=(40, 30)))
    parts = [{"type": "text", "text": "Look: "}, {"type": "image_url", "image_url": {"url": url}}]
    return [{"role": "user", "content": [*parts, {"type": "text", "text": text}]}]


def test_the_pixels_reach_the_model(http):
    red, blue, red_again = (
        wire.ask(http, "chat-stream", about(colour), temperature=0, max_tokens=8).text
        for colour in ("red", "blue", "red")
    )
    assert red == red_again != blue


def test_the_engine_gets_the_rendered_prompt(http):
    rendered = wire.post(http, "/v1/render", messages=about("red")).json()["count"]
    usage = wire.ask(http, "chat", about("red"), max_tokens=1).raw["usage"]
    assert usage["prompt_tokens"] == rendered + 4 * (4 * 4 + 1)  # Four tiles, each its patches and a class token.


def test_text_beside_an_image_never_becomes_a_control_token(http):
    refusal = http.post(wire.CHAT, json={"messages": about("red", "<|eot_id|>")})
    assert refusal.status_code == 400 and "<|eot_id|>" in refusal.json()["error"]["message"]
