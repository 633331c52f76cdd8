"""The date in a session's prompts.

It stands near the start, so if it changed at midnight, every live session would lose its whole cache at once. A session
therefore keeps the date that it began with. One that has rested for a whole day has no cache to lose, and gets today's.

The ids of a session's calls and replies carry its date to any replica. For a history without such ids, this server
remembers the date of each request, and knows the next one by its being that request, a reply, and more.
"""

import datetime
from collections.abc import Sequence

from parsers.call_ids import Stamp, checksum_of, read_stamp
from parsers.conversation import Assistant, Conversation, Message, ToolResult, User, text_of
from parsers.lru import SizedLru

_MEMORY_BYTES = 32 << 20
_ONE_DAY = datetime.timedelta(1)


def today() -> datetime.date:
    return datetime.datetime.now(datetime.UTC).date()


class SessionDates:
    def __init__(self) -> None:
        self._requests: SizedLru[tuple[str, int], Stamp] = SizedLru(_MEMORY_BYTES)

    def date_of(self, owner: str, conversation: Conversation) -> datetime.date:
        now = today()
        messages = conversation.messages
        if date := _date_if_live(_latest_stamp(messages), now):
            return date
        last_request = _before_last_reply(messages)
        remembered = self._requests.get((owner, _outline(last_request))) if last_request else None
        date = _date_if_live(remembered, now) or now
        self._requests.put((owner, _outline(messages)), Stamp(date, now, format_checksum=0), size=0)
        return date


def stamp_for(conversation: Conversation) -> Stamp:
    """For the ids in its next reply."""
    now = today()
    return Stamp(conversation.date or now, now, checksum_of(conversation.output_format))


def _date_if_live(stamp: Stamp | None, now: datetime.date) -> datetime.date | None:
    """Near midnight, another replica's clock may be in tomorrow already."""
    if stamp and abs(now - stamp.made_on) <= _ONE_DAY and stamp.prompt_date <= stamp.made_on:
        return stamp.prompt_date
    return None


def _latest_stamp(messages: Sequence[Message]) -> Stamp | None:
    for message in reversed(messages):
        if isinstance(message, Assistant):
            calls = message.calls
            identifier = calls[0].id if calls else message.id
            if identifier and (stamp := read_stamp(identifier)):
                return stamp
    return None


def _before_last_reply(messages: Sequence[Message]) -> Sequence[Message]:
    for index in range(len(messages) - 1, 0, -1):
        if isinstance(messages[index], Assistant) and not isinstance(messages[index - 1], Assistant):
            return messages[:index]
    return ()


def _outline(messages: Sequence[Message]) -> int:
    """Enough to tell sessions apart. It leaves out the text of instructions and replies, which clients rewrite."""
    given = [message for message in messages if isinstance(message, (User, ToolResult))]
    reply_count = [*map(type, messages)].count(Assistant)
    return hash((reply_count, *(text_of(message.content) for message in given[:1] + given[-2:])))
