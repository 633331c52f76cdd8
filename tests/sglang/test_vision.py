"""Images through real SGLang, on a tiny checkpoint with Llama 3.2 Vision's architecture."""

import base64
import io

import pytest
from PIL import Image

from tests.support import checkpoints, real_engine, servers, wire

pytestmark = pytest.mark.sglang


@pytest.fixture(scope="module")
def http():
    with servers.started("--model-path", checkpoints.llama_vision(), "--dtype", "float32", *real_engine.CPU) as server:
        server.wait_until_up(seconds=real_engine.START_SECONDS)
        yield server.http


def about(colour, text="What is this?"):
    Image.new("RGB", (40, 30), colour).save(png := io.BytesIO(), "PNG")
    url = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    parts = [{"type": "text", "text": "Look: "}, {"type": "image_url", "image_url": {"url": url}}]
    return [{"role": "user", "content": [*parts, {"type": "text", "text": text}]}]


def test_the_pixels_reach_the_model(http):
    red, blue, red_again = (
        wire.ask(http, "chat-stream", about(colour), temperature=0, max_tokens=8).text
        for colour in ("red", "blue", "red")
    )
    assert red == red_again != blue
