import pytest

from parsers.conversation import Assistant, Conversation, Document, Speech, Thought, Tool, User
from parsers.errors import InvalidRequestError
from runtime.limits import MAX_CHARACTERS_PER_CONTEXT_TOKEN
from runtime.prompting import prompts
from tests.support.every_format import SETUPS

CONTEXT = 10_000
TOO_MUCH = "a" * (CONTEXT * MAX_CHARACTERS_PER_CONTEXT_TOKEN + 1)
HI = User(["Hi."])


@pytest.fixture
def command():
    return next(setup for setup in SETUPS if setup.label == "command3").load()


@pytest.mark.parametrize(
    "conversation",
    [
        Conversation([User([TOO_MUCH])]),
        Conversation([HI, Assistant([Thought(TOO_MUCH)])]),
        Conversation([HI], [Tool("find", TOO_MUCH)]),
        Conversation([HI], [Tool("find", parameters={"description": TOO_MUCH})]),
        Conversation([HI], documents=[Document("a", {"text": TOO_MUCH})]),
    ],
)
def test_what_cannot_fit_is_refused_before_it_is_encoded(command, conversation):
    with pytest.raises(InvalidRequestError, match="characters") as refusal:
        prompts.render(conversation, command, CONTEXT, "messages")
    assert refusal.value.code == "context_length_exceeded"


def test_reasoning_that_is_dropped_from_the_prompt_does_not_count(command):
    conversation = Conversation([HI, Assistant([Thought(TOO_MUCH), Speech("Hello.")]), HI])
    assert len(prompts.render(conversation, command, CONTEXT, "messages")) < CONTEXT
