"""What stands for a history after a compaction, and the record of that which is sealed or stored.

It is enough on its own: beside the summary it has the opening instructions and the request that the model was working
on, word for word, and the memory of tools. Clients keep these records, so each version has to be read for ever.
Version 1 held items of the Responses API, which decodes it.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from parsers.conversation import Image, Instruction, Json, Message, User
from parsers.errors import InvalidRequestError
from runtime.agent.history import Summary, ToolMemory

VERSION = 2
_INTRODUCTION = (
    "The conversation so far has been replaced by this summary, which you wrote. "
    "Carry on from it, and don't repeat work that it says is done.\n\n"
)


@dataclass(frozen=True, slots=True)
class Compacted:
    summary: str
    instructions: Sequence[Message]
    """The system and developer messages that opened the history."""
    request: Sequence[Message]
    """The messages that the model has yet to answer, if any were kept."""
    request_is_new: bool
    """Whether the model had not begun on the request. It then follows the summary, which doesn't cover it."""
    memory: ToolMemory

    def messages(self, kept: Sequence[Message] = (), unread: Sequence[Message] = ()) -> list[Message]:
        """The history as the model reads it.

        Messages that the client has `kept` take the place of the copies here. The `unread` ones joined the history
        while the summary was being written.
        """
        opening = opening_instructions(kept)
        kept = kept[len(opening) :]
        instructions = opening or self.instructions
        summary = summary_message(self.summary)
        if not self.request_is_new:
            return [*instructions, *(kept or self.request), summary, *unread]
        earlier = [message for message in kept if message not in self.request]
        return [*instructions, *earlier, summary, *unread, *self.request]

    def to_record(self) -> Json:
        return {
            "version": VERSION,
            "summary": self.summary,
            "instructions": [_message_record(message) for message in self.instructions],
            "request": [_message_record(message) for message in self.request],
            "request_is_new": self.request_is_new,
            "memory": msgspec.to_builtins(self.memory),
        }

    @classmethod
    def from_record(cls, record: Json, param: str) -> "Compacted":
        if record["version"] != VERSION:
            made = f"a later Descant made, in version {record['version']} of the format"
            raise InvalidRequestError(f"the history has a compaction that {made}", param, "unsupported_version")
        instructions = [_message(each) for each in record["instructions"]]
        request = [_message(each) for each in record["request"]]
        memory = msgspec.convert(record["memory"], ToolMemory)
        return cls(record["summary"], instructions, request, record["request_is_new"], memory)


def summary_message(summary: str) -> Summary:
    return Summary([_INTRODUCTION + summary])


def opening_instructions(messages: Sequence[Message]) -> list[Message]:
    return list(itertools.takewhile(lambda message: isinstance(message, Instruction), messages))


def _message_record(message: Message) -> Json:
    if isinstance(message, Instruction):
        return {"role": message.role, "text": message.text}
    assert isinstance(message, User)
    content = [part if isinstance(part, str) else {"image": part.url} for part in message.content]
    return {"role": "user", "content": content}


def _message(record: Json) -> Message:
    if record["role"] != "user":
        return Instruction(record["role"], record["text"])
    return User([part if isinstance(part, str) else Image(part["image"]) for part in record["content"]])
