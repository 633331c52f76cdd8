"""The model knows calls by number: from 0 through the conversation, with the documents as call 0 if there are any."""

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
        if call == 0 and (documents := self._conversation.documents):
            return [Source("document", documents[index].id) for index in results if index < len(documents)]
        return [Source("tool_result", self._answered[call])] if call in self._answered else []

    def _count(self) -> None:
        open_turn = self._conversation.open_turn_start
        waiting: dict[str, list[int]] = {}
        for index, message in enumerate(self._conversation.messages):
            if isinstance(message, Assistant):
                self.of_message[index] = self.next_call
                calls = message.calls
                if index >= open_turn and message.transcript and self._follows_opening(message.transcript):
                    self._replay(index, message.transcript, len(calls))
                waiting |= {call.id: [] for call in calls}
                for call in calls:
                    waiting[call.id].append(self._take())
            elif isinstance(message, ToolResult):
                numbers = waiting.get(message.call.id)
                self.of_message[index] = number = numbers.pop(0) if numbers else self._take()
                self._answered[self.as_written.get(number, number)] = message.call.id

    def _take(self) -> int:
        self.next_call += 1
        return self.next_call - 1

    def _follows_opening(self, transcript: Sequence[int]) -> bool:
        """Whether it is an action that can follow today's prompt: a client may have switched reasoning on or off."""
        tokens = self._tokens
        if tokens.start_action not in transcript:
            return False
        thinks = tokens.end_thinking in transcript[: transcript.index(tokens.start_action)]
        return not thinks if self._conversation.effort == "none" else thinks or not tokens.dialect.always_thinks

    def _replay(self, index: int, transcript: Sequence[int], calls: int) -> None:
        start = transcript.index(self._tokens.start_action)
        action = transcript[start:] if calls > 1 else transcript[start : start + _TOKENS_TO_FIRST_NUMBER]
        written = [int(number) for number in _CALL_NUMBER.findall(self._tokens.vocabulary.decode(action))]
        if written and written[0] != self.next_call:  # The client cut the history, or the model lost count.
            return
        self.replayed.add(index)
        if len(written) == calls:
            numbers = enumerate(written, self.next_call)
            self.as_written |= {counted: number for counted, number in numbers if number != counted}
