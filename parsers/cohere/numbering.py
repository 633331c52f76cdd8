"""The model knows calls by number: from 0 through the conversation, with the documents as call 0 if there are any.

The model writes each call's number itself, and may miscount. A reply that is repeated by its exact ids keeps the
numbers that it has, so its results have to carry those too. If even its first number is wrong, it is rendered anew.
"""

import re
from collections.abc import Sequence

from parsers.cohere.dialect import Tokens
from parsers.conversation import Assistant, Conversation, ToolResult
from parsers.events import Source

_CALL_NUMBER = re.compile(r'"tool_call_id"\s*:\s*"?(\d{1,9})')
_TOKENS_TO_FIRST_NUMBER = 64


class Numbering:
    """Counts the way melody's templates do, but lets a client's call ids repeat."""

    def __init__(self, conversation: Conversation, tokens: Tokens) -> None:
        self._conversation = conversation
        self._tokens = tokens
        self._answered: dict[int, str] = {}
        """By its number in the prompt, the client's id of each call that has a result."""
        self.next_call = 1 if conversation.documents else 0
        self.of_message: dict[int, int] = {}
        """By a message's index, the number of its first call or of the call that it answers."""
        self.replayed: set[int] = set()
        """The indices of the messages that the prompt repeats as they were generated."""
        self.as_written: dict[int, int] = {}
        """The numbers that the model wrote in those messages in place of the counted ones."""
        self._count()

    def sources(self, call: int, results: list[int]) -> list[Source]:
        """What `call:[results]` in a citation stands for, less whatever the prompt doesn't hold."""
        documents = self._conversation.documents
        if call == 0 and documents:
            return [Source("document", documents[index].id) for index in results if index < len(documents)]
        if call in self._answered:
            return [Source("tool_result", self._answered[call])]
        return []

    def _count(self) -> None:
        open_turn_start = self._conversation.open_turn_start
        waiting: dict[str, list[int]] = {}  # By a call's id, the numbers that have no result yet.
        for index, message in enumerate(self._conversation.messages):
            if isinstance(message, Assistant):
                self.of_message[index] = self.next_call
                calls = message.calls
                if index >= open_turn_start and message.transcript and self._follows_opening(message.transcript):
                    self._replay(index, message.transcript, len(calls))
                waiting |= {call.id: [] for call in calls}
                for call in calls:
                    waiting[call.id].append(self._take_number())
            elif isinstance(message, ToolResult):
                numbers = waiting.get(message.call.id)
                number = numbers.pop(0) if numbers else self._take_number()
                self.of_message[index] = number
                self._answered[self.as_written.get(number, number)] = message.call.id

    def _take_number(self) -> int:
        self.next_call += 1
        return self.next_call - 1

    def _follows_opening(self, transcript: Sequence[int]) -> bool:
        """Whether it is an action that can follow today's prompt: a client may have switched reasoning on or off."""
        tokens = self._tokens
        if tokens.start_action not in transcript:
            return False
        thinks = tokens.end_thinking in transcript[: transcript.index(tokens.start_action)]
        if self._conversation.effort == "none":
            return not thinks
        return thinks or not tokens.dialect.always_thinks

    def _replay(self, index: int, transcript: Sequence[int], call_count: int) -> None:
        """Marks a reply to be repeated by its ids, if its numbers allow that."""
        action = transcript[transcript.index(self._tokens.start_action) :]
        if call_count <= 1:  # There is no need to decode its arguments.
            action = action[:_TOKENS_TO_FIRST_NUMBER]
        written = [int(number) for number in _CALL_NUMBER.findall(self._tokens.vocabulary.decode(action))]
        if written and written[0] != self.next_call:  # The client cut the history, or the model lost count.
            return
        self.replayed.add(index)
        if len(written) == call_count:
            numbers = enumerate(written, self.next_call)
            self.as_written |= {counted: number for counted, number in numbers if number != counted}
