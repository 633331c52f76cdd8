"""What sets Command 3 and Command 4 apart, and the control tokens that they write."""

from collections.abc import Callable
from dataclasses import dataclass

import cohere_melody

from parsers.conversation import Conversation, Json
from parsers.tokens.vocabulary import Vocabulary

START_THINKING, END_THINKING = "<|START_THINKING|>", "<|END_THINKING|>"
START_ACTION, END_ACTION = "<|START_ACTION|>", "<|END_ACTION|>"
CHATBOT, END_OF_TURN = "<|CHATBOT_TOKEN|>", "<|END_OF_TURN_TOKEN|>"
_PROMPT_ONLY = ["<BOS_TOKEN>", "<|START_OF_TURN_TOKEN|>", "<|SYSTEM_TOKEN|>", "<|USER_TOKEN|>", CHATBOT]
_PROMPT_ONLY += ["<|START_TOOL_RESULT|>", "<|END_TOOL_RESULT|>"]


@dataclass(frozen=True)
class CommandVersion:
    start_text: str
    end_text: str
    always_thinks: bool
    """The prompt opens the reasoning. Otherwise the model chooses whether to."""
    render: Callable[[Json], str]
    no_citations: Json
    """The render option that leaves out the request to cite."""

    def starts_thinking(self, conversation: Conversation) -> bool:
        return self.always_thinks and conversation.effort != "none"

    def opening(self, conversation: Conversation) -> str:
        """What the prompt writes of the reply."""
        if conversation.effort == "none":
            return START_THINKING + END_THINKING
        return START_THINKING if self.always_thinks else ""


COMMAND3 = CommandVersion(
    start_text="<|START_RESPONSE|>",
    end_text="<|END_RESPONSE|>",
    always_thinks=False,
    render=cohere_melody.render_cmd3,
    no_citations={"citation_quality": "off"},
)
COMMAND4 = CommandVersion(
    start_text="<|START_TEXT|>",
    end_text="<|END_TEXT|>",
    always_thinks=True,
    render=cohere_melody.render_cmd4,
    no_citations={"grounding": "disabled"},
)


class Tokens:
    """A dialect's control tokens in one model's vocabulary."""

    def __init__(self, dialect: CommandVersion, vocabulary: Vocabulary, eos_tokens: frozenset[int]) -> None:
        self.dialect = dialect
        self.vocabulary = vocabulary
        self.start_thinking = vocabulary.control(START_THINKING)
        self.end_thinking = vocabulary.control(END_THINKING)
        self.start_text = vocabulary.control(dialect.start_text)
        self.end_text = vocabulary.control(dialect.end_text)
        self.start_action = vocabulary.control(START_ACTION)
        self.end_action = vocabulary.control(END_ACTION)
        self.end_of_turn = vocabulary.control(END_OF_TURN)
        self.stops = eos_tokens | {self.end_of_turn}
        for name in _PROMPT_ONLY:
            vocabulary.control(name)  # It raises for a missing one, which would go into every prompt as ordinary text.
