"""What holds alike on Chat and Responses, streaming or not."""

import pytest

from tests.support import wire
from tests.support.harmony import call, think


@pytest.mark.parametrize("mode", wire.MODES)
def test_reasoning_and_a_call_come_back_as_written(engine, http, mode):
    play = engine.stage(think("查一下。") + call("find", '{"q": "Münster 🦆"}'))
    reply = wire.ask(http, mode, play.marker, tools=wire.tools(mode, "find"))
    assert (reply.reasoning, reply.text, reply.finish) == ("查一下。", "", "tool_calls")
    assert reply.calls == [("find", '{"q": "Münster 🦆"}')]
