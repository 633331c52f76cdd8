"""The model knows calls by number: from 0 through the conversation, with the documents as call 0 if there are any."""

from parsers.conversation import Assistant, Conversation, ToolResult
from parsers.events import Source


class Numbering:
    """Counts the way melody's templates do, but lets a client's call ids repeat."""

    def __init__(self, conversation: Conversation) -> None:
        self._documents = conversation.documents
        self._answered: dict[int, str] = {}
        self.of_message: dict[int, int] = {}
        """By a message's index, the number of its first call or of the call that it answers."""
        self.next_call = 1 if conversation.documents else 0
        waiting: dict[str, list[int]] = {}
        for index, message in enumerate(conversation.messages):
            if isinstance(message, Assistant):
                self.of_message[index] = self.next_call
                calls = message.calls
                waiting |= {call.id: [] for call in calls}
                for call in calls:
                    waiting[call.id].append(self._take())
            elif isinstance(message, ToolResult):
                numbers = waiting.get(message.call.id)
                self.of_message[index] = number = numbers.pop(0) if numbers else self._take()
                self._answered[number] = message.call.id

    def sources(self, call: int, results: list[int]) -> list[Source]:
        """What `call:[results]` in a citation stands for, less whatever the prompt doesn't hold."""
        if call == 0 and self._documents:
            return [Source("document", self._documents[index].id) for index in results if index < len(self._documents)]
        return [Source("tool_result", self._answered[call])] if call in self._answered else []

    def _take(self) -> int:
        self.next_call += 1
        return self.next_call - 1
