"""Gives a reply in a tool loop back the reasoning and the exact ids that the client did not return."""

import json
import sys
from collections import Counter
from typing import Any

from parsers.conversation import Assistant, Call, Conversation, Message
from parsers.interruption import stop_if_unwanted
from parsers.lru import SizedLru

_BYTES_PER_PART = 200


class Recall:
    """Recent replies that ended in calls, kept in memory and found by their owner and first call's id."""

    def __init__(self, capacity: int) -> None:
        self._replies: SizedLru[tuple[str, str], Assistant] = SizedLru(capacity)

    def remember(self, owner: str, reply: Assistant) -> None:
        texts = (part.arguments if isinstance(part, Call) else part.text for part in reply.parts)
        size = sum(map(sys.getsizeof, texts)) + sys.getsizeof(reply.transcript) + _BYTES_PER_PART * len(reply.parts)
        self._replies.put((owner, reply.calls[0].id), reply, size)

    def restore(self, owner: str, conversation: Conversation, start: int) -> Counter[str]:
        """Looks up the replies from `start` on. Returns how many were a `hit`, a `miss` or `changed`."""
        messages = conversation.messages
        outcomes = Counter[str]()
        for index in range(start, len(messages)):
            sent = messages[index]
            if not isinstance(sent, Assistant) or sent.transcript is not None or not sent.calls:
                continue
            stop_if_unwanted()
            generated = self._replies.get((owner, sent.calls[0].id))
            if generated is None:
                outcomes["miss"] += 1
            elif is_unchanged(sent, generated):
                outcomes["hit"] += 1
                messages[index] = generated
            else:
                outcomes["changed"] += 1
        return outcomes


def as_sent_before(start: int, messages: list[Message]) -> list[Message]:
    """Replies before `start` get the client's spelling, since the prompt has neither their reasoning nor their ids.

    Clients leave out old reasoning in one request and bring it back in the next, and with it a reply's record. If the
    spelling depended on that, the prompt would change far from its end.
    """
    earlier = [each.as_sent if type(each) is Assistant and each.as_sent else each for each in messages[:start]]
    return earlier + messages[start:]


def is_unchanged(sent: Assistant, generated: Assistant) -> bool:
    """Trimming text and serialising arguments again are not changes, nor is leaving out some or all of the reasoning.

    The stream helper of OpenAI's JavaScript SDK, for one, keeps only the last delta of the reasoning.
    """
    return (
        sent.reasoning.strip() in generated.reasoning
        and sent.text.strip() == generated.text.strip()
        and len(sent.calls) == len(generated.calls)
        and all(map(_same_call, sent.calls, generated.calls))
    )


def _same_call(sent: Call, generated: Call) -> bool:
    if (sent.id, sent.name, sent.namespace) != (generated.id, generated.name, generated.namespace):
        return False
    if sent.is_tidied or sent.arguments == generated.arguments:
        return True
    try:  # Not orjson, which rounds long integers, so that a change in one would go unseen.
        return not generated.raw and _same_json(json.loads(sent.arguments), json.loads(generated.arguments or "{}"))
    except (ValueError, RecursionError):
        return False


def _same_json(one: Any, other: Any) -> bool:
    """JavaScript writes 1.0 back as 1, which is no change; Python's `==` would also take 1 for true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same_json(value, other[key]) for key, value in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same_json, one, other))
    return bool(one == other and isinstance(one, bool) == isinstance(other, bool))
