"""Shortens a conversation that leaves too little of the context for the reply.

The messages are put in groups, each of which can only be dropped as a whole, and the groups in the order in which they
are given up. A binary search then finds the fewest that have to go. The order, with the oldest first in each kind:

1. Old turns: a question with all that answers it.
2. In the last turn, each reply with the results of its calls, but for the latest.
3. Instructions in the old turns.
4. The user's messages in the last turn, but for the latest.

The instructions that open the conversation, and those of the last turn, always stay.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from parsers.conversation import Assistant, Conversation, Instruction, Message, ToolResult, User
from parsers.format import Format
from runtime.prompting import prompts


def truncate(conversation: Conversation, model_format: Format, context: int, reserve: int, param: str) -> Conversation:
    """Leaves `reserve` tokens free if that can be done, and otherwise as many as it can."""
    if prompts.fits(conversation, model_format, context, reserve, param):
        return conversation
    groups = _droppable_groups(conversation.messages)

    def without_groups(count: int) -> Conversation:
        dropped = {index for group in groups[:count] for index in group}
        kept = [message for index, message in enumerate(conversation.messages) if index not in dropped]
        return replace(conversation, messages=kept)

    def is_enough(count: int) -> bool:
        return prompts.fits(without_groups(count), model_format, context, reserve, param)

    return without_groups(bisect_left(range(len(groups)), True, key=is_enough))


def _droppable_groups(messages: Sequence[Message]) -> list[list[int]]:
    replies = _reply_of_each_result(messages)
    turn_starts = _turn_starts(messages, replies)
    if not turn_starts:
        return []
    old_turns: defaultdict[int, list[int]] = defaultdict(list)
    last_replies: defaultdict[int, list[int]] = defaultdict(list)
    old_instructions: list[list[int]] = []
    last_questions: list[list[int]] = []
    for index in range(turn_starts[0], len(messages)):
        message = messages[index]
        leader = replies.get(index, index)  # A result goes with the reply that called for it.
        turn = bisect_right(turn_starts, leader) - 1
        is_old = turn < len(turn_starts) - 1
        if isinstance(message, Instruction):
            if is_old:
                old_instructions.append([index])
        elif is_old:
            old_turns[turn].append(index)
        elif isinstance(message, User):
            last_questions.append([index])
        else:
            last_replies[leader].append(index)
    return [*old_turns.values(), *list(last_replies.values())[:-1], *old_instructions, *last_questions[:-1]]


def _reply_of_each_result(messages: Sequence[Message]) -> dict[int, int]:
    """By a result's index, that of the reply with its call."""
    callers: dict[str, int] = {}
    replies: dict[int, int] = {}
    for index, message in enumerate(messages):
        if isinstance(message, Assistant):
            callers.update((call.id, index) for call in message.calls)
        elif isinstance(message, ToolResult):
            replies[index] = callers.get(message.call.id, index)
    return replies


def _turn_starts(messages: Sequence[Message], replies: dict[int, int]) -> list[int]:
    """A turn starts at the user's first message after a reply, or at the instructions just before that message."""
    last_result_of = {reply: result for result, reply in replies.items()}
    starts: list[int] = []
    previous = -1  # The last message that is no instruction.
    awaited_until = -1  # A user who speaks between a call and its result starts no turn.
    for index, message in enumerate(messages):
        if isinstance(message, Instruction):
            continue
        if previous < 0:
            starts.append(index)
        elif isinstance(message, User) and not isinstance(messages[previous], User) and index > awaited_until:
            starts.append(previous + 1)
        awaited_until = max(awaited_until, last_result_of.get(index, -1))
        previous = index
    return starts
