import pytest

from parsers.conversation import Assistant, Call, Conversation, Instruction, Speech, ToolResult, User
from runtime.prompting.truncation import truncate
from tests.support.every_format import SETUPS

RESERVE = 10


def history(script):
    """Each word is a message: an instruction `i1`, a question `q1`, an answer `a1`, a call `c1` or its result `r1`."""
    messages = []
    for word in script.split():
        call = Call(word[1:], "find", "{}")
        kinds = {
            "i": Instruction("developer", word),
            "q": User([word]),
            "a": Assistant([Speech(word)]),
            "c": Assistant([call]),
            "r": ToolResult(call, [word]),
        }
        messages.append(kinds[word[0]])
    return Conversation(messages)


@pytest.mark.parametrize("label", ["command3", "qwen3"])
@pytest.mark.parametrize(
    "stages",
    [
        ["i0 q1 a1 q2 c2 r2 a2 q3", "i0 q2 c2 r2 a2 q3", "i0 q3"],
        ["i0 q1 a1 i2 q2 a2 i3 q3", "i0 i2 q2 a2 i3 q3", "i0 i2 i3 q3", "i0 i3 q3"],
        ["q0 a0 q1 c1 r1 c2 r2 c3 r3", "q1 c1 r1 c2 r2 c3 r3", "q1 c2 r2 c3 r3", "q1 c3 r3"],
        ["q1 c1 q2 r1 c2 r2", "q1 q2 c2 r2", "q2 c2 r2"],
    ],
    ids=["whole turns", "an instruction before each question", "a long loop", "a word from the user in a loop"],
)
def test_the_fewest_messages_are_dropped_in_their_order(label, stages):
    model = next(setup for setup in SETUPS if setup.label == label).load()
    for stage in stages:
        context = len(model.render(history(stage))) + RESERVE
        assert truncate(history(stages[0]), model, context, RESERVE, "input") == history(stage)
    assert truncate(history(stages[0]), model, RESERVE + 1, RESERVE, "input") == history(stages[-1])
