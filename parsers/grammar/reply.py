"""What every format's grammar says: reasoning, then calls or an answer."""

from abc import ABC, abstractmethod
from collections.abc import Collection

from parsers.conversation import Conversation
from parsers.grammar.blocks import Block, Token, either, optional, sequence
from parsers.grammar.contents import answer_schema, answer_text


class ReplyGrammar(ABC):
    """A format fills in how each part is spelled. Which parts a request allows is decided here."""

    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation

    def build(self, stop_tokens: Collection[int]) -> Block:
        # Left to itself, the engine ends a grammar only on the stop tokens that the model's config lists.
        stop = optional(either(*map(Token, sorted(stop_tokens))))
        if self.conversation.prefill:
            return sequence(self.rest_of_answer(), stop)
        if self.conversation.has_reasoned:
            return sequence(self._reply(must_speak=True), stop)
        budget = self.conversation.reasoning_budget
        reasoning = self.reasoning(budget)
        # A model whose thought was cut short is apt to stop there, so it has to say something.
        must_speak = reasoning is not None and budget is not None
        return sequence(either(sequence(reasoning, self._reply(must_speak)), self.calls_in_open_thought()), stop)

    def _reply(self, must_speak: bool) -> Block:
        conversation = self.conversation
        calls = self.calls() if conversation.callable_tools else None
        if calls and conversation.tool_choice.mode == "required":
            return calls
        if conversation.output_format:  # No text may lead up to a call then, since it would spoil the JSON.
            return either(calls, self.json_answer(answer_schema(conversation.output_format).block()))
        if conversation.text_format:
            return either(calls, self.json_answer(answer_text(conversation.text_format)))
        text = self.text_answer(must_speak)
        return either(calls, text, self.text_then_calls(text, calls)) if calls else text

    @abstractmethod
    def reasoning(self, max_tokens: int | None) -> Block | None:
        """With its frame, and optional if the model may skip it. None if the model doesn't reason here."""

    @abstractmethod
    def calls(self) -> Block:
        """One call or, if the request allows it, several."""

    @abstractmethod
    def text_answer(self, must_speak: bool) -> Block: ...

    def calls_in_open_thought(self) -> Block | None:
        """A whole reply in which the model goes from its reasoning straight to calls, if the format reads that."""
        return None

    def rest_of_answer(self) -> Block:
        """What may follow a prefill. A format that frames its answer has to leave the opening out."""
        text = self.text_answer(must_speak=False)
        if not self.conversation.callable_tools:
            return text
        return either(text, self.text_then_calls(text, self.calls()))

    def json_answer(self, value: Block) -> Block:
        """An answer whose whole text the request prescribes, by a schema or by a grammar of its own."""
        return value

    def text_then_calls(self, text: Block, calls: Block) -> Block:
        return sequence(text, calls)
