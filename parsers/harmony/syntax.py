"""Harmony's control tokens, and the one way in which Descant writes each header."""

from parsers.conversation import BUILT_IN, Call, Conversation, Tool
from parsers.events import CallOpened
from parsers.tokens.vocabulary import TokenIds, Vocabulary, token_ids

FUNCTIONS = "functions"


def address(target: Tool | Call | CallOpened) -> str:
    if target.namespace == BUILT_IN:
        return target.name
    return f"{target.namespace or FUNCTIONS}.{target.name}"


def answers_at_once(conversation: Conversation) -> bool:
    """Whether the prompt itself opens the final message, since the model may neither reason nor call."""
    return conversation.effort == "none" and not conversation.callable_tools


class Syntax:
    def __init__(self, vocabulary: Vocabulary, eos_tokens: frozenset[int]) -> None:
        self.vocabulary = vocabulary
        self.start = vocabulary.control("<|start|>")
        self.end = vocabulary.control("<|end|>")
        self.channel = vocabulary.control("<|channel|>")
        self.constrain = vocabulary.control("<|constrain|>")
        self.message = vocabulary.control("<|message|>")
        self.call = vocabulary.control("<|call|>")
        self.stops = eos_tokens | {self.call, vocabulary.control("<|return|>")}
        self.closers = self.stops | {self.start, self.end}
        self.assistant = self.write(self.start, "assistant")
        self.channel_headers = {
            name: self.write(self.channel, name, self.message) for name in ("analysis", "commentary", "final")
        }

    def write(self, *pieces: int | str) -> TokenIds:
        """An int is a control token; a string is ordinary text, whatever it spells."""
        ids = token_ids()
        for piece in pieces:
            if isinstance(piece, int):
                ids.append(piece)
            else:
                ids += self.vocabulary.encode(piece)
        return ids

    def call_header(self, call: Call | CallOpened) -> TokenIds:
        """The recipient follows the channel, as gpt-oss writes it, so that the radix cache matches."""
        if call.namespace == BUILT_IN:
            return self.write(self.channel, f"analysis to={call.name} code", self.message)
        content_type = () if call.raw else (" ", self.constrain, "json")
        return self.write(self.channel, f"commentary to={address(call)}", *content_type, self.message)

    def opening(self, conversation: Conversation) -> TokenIds:
        """What is written for the model after `<|start|>assistant`, to take it past its analysis."""
        if answers_at_once(conversation):
            return self.channel_headers["final"]
        if conversation.effort == "none":
            return self.channel_headers["analysis"] + self.write(self.end) + self.assistant
        return token_ids()
