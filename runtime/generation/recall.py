"""Gives a step of a tool loop back the reasoning and the exact ids that the client did not return."""

import json
import sys
from collections import Counter
from typing import Any

from parsers.conversation import Assistant, Call, Conversation
from parsers.interruption import stop_if_unwanted
from parsers.lru import SizedLru


class Recall:
    """The call record: recent steps that ended in calls, found by their owner and first call's id."""

    def __init__(self, capacity: int) -> None:
        self._steps: SizedLru[tuple[str, str], Assistant] = SizedLru(capacity)

    def remember(self, owner: str, step: Assistant) -> None:
        texts = (part.arguments if isinstance(part, Call) else part.text for part in step.parts)
        size = sum(map(sys.getsizeof, texts)) + sys.getsizeof(step.transcript) + 200 * len(step.parts)
        self._steps.put((owner, step.calls[0].id), step, size)

    def restore(self, owner: str, conversation: Conversation, start: int) -> Counter[str]:
        """Looks up the replies from `start` on. Returns how many were a `hit`, a `miss` or `changed`."""
        messages, outcomes = conversation.messages, Counter[str]()
        for index in range(start, len(messages)):
            sent = messages[index]
            if isinstance(sent, Assistant) and sent.transcript is None and (calls := sent.calls):
                stop_if_unwanted()
                generated = self._steps.get((owner, calls[0].id))
                is_hit = generated is not None and is_unchanged(sent, generated)
                if generated and is_hit:
                    messages[index] = generated
                outcomes["hit" if is_hit else "changed" if generated else "miss"] += 1
        return outcomes


def is_unchanged(sent: Assistant, generated: Assistant) -> bool:
    """Leaving the reasoning out, trimming text and serialising arguments again are not changes."""
    return (
        sent.reasoning.strip() in ("", generated.reasoning.strip())
        and sent.text.strip() == generated.text.strip()
        and len(sent.calls) == len(generated.calls)
        and all(map(_same_call, sent.calls, generated.calls))
    )


def _same_call(sent: Call, generated: Call) -> bool:
    if (sent.id, sent.name, sent.namespace) != (generated.id, generated.name, generated.namespace):
        return False
    if sent.arguments == generated.arguments:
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
