"""Stock SGLang on llguidance, where a matcher that gives up ends its request like any stop."""

import pytest

from tests.sglang.test_grammars import KINDS, attached_to, run_cases
from tests.support import real_engine, wire

pytestmark = pytest.mark.sglang


def test_a_real_stop_is_a_stop_and_giving_up_is_an_error():
    flags = "--max-total-tokens", 32768, "--grammar-backend", "llguidance", *real_engine.quick_start()
    with real_engine.stock(*flags, env={"TORCHDYNAMO_DISABLE": "1"}) as stock, attached_to(stock) as server:
        run_cases(server, range(len(KINDS)))
        for _ in range(8):
            reply = wire.post(server.http, "/v1/completions", prompt="Hi.", json_schema='{"enum": [7]}').json()
            assert (reply["choices"][0]["text"].strip(), reply["choices"][0]["finish_reason"]) == ("7", "stop")

        too_many_readings = 'start: "go" e "§§§"\ne: e e | e e e | e e e e | e e e e e | /[a-z]/'
        grammar = {"type": "grammar", "grammar": {"syntax": "lark", "definition": too_many_readings}}
        asked = {
            "tools": [{"type": "custom", "custom": {"name": "edit", "format": grammar}}],
            "tool_choice": "required",
        }
        error = wire.error_of(wire.send(server.http, "chat", "Hi.", max_tokens=500, reasoning_effort="none", **asked))
        assert "the attached engine's llguidance gave up" in error["message"]
