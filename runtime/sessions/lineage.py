"""Which session a prompt belongs to, and where it parts from the prompt before it.

A session is made of strands. Each is a run of steps that follow each other, so a sub-agent or a branch has its own. A
step leaves *marks* by which a later prompt can show that it follows: one for the end of its prompt, and one for each
reply. A reply's mark still works after the instructions have changed, when the prompts have little in common.

Only each strand's latest prompt is kept.
"""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from parsers.conversation import Assistant, Message, ToolResult, User, text_of
from parsers.lru import SizedLru
from runtime.sessions.prefixes import REPLY_OPENING_TOKENS, PromptChecksums

LATEST = -1
"""The mark of a named session's latest step, for a history that has no other. `hash` never returns it."""
_MARKS_BYTES = 16 << 20
_PROMPTS_BYTES = 128 << 20
_STEP_BYTES = 1000
"""What a step and its strand take, besides the tokens."""


@dataclass(slots=True, eq=False)
class Strand:
    session: str
    length: int = 0


@dataclass(slots=True, eq=False)
class SessionStep:
    id: str
    strand: Strand
    number: int
    """Its place in the strand, from 1."""
    prompt: PromptChecksums
    chain: str | None = None
    """Once it has been recorded, the chain that it is stored in."""


class ReplyMarks:
    """The marks of a history's last reply and of its next. A reply with calls is known by the first one's id, and any
    other by its text, what it answered and the session's first question.
    """

    def __init__(self, messages: Sequence[Message]) -> None:
        self._answered = _first_and_last_input(messages)
        self.of_last_reply: int | None = None
        for index in reversed(range(len(messages))):
            if isinstance(reply := messages[index], Assistant):
                self.of_last_reply = _mark(reply, _first_and_last_input(messages[:index]))
                break

    def of_next(self, reply: Assistant) -> int:
        return _mark(reply, self._answered)


def _mark(reply: Assistant, answered: int) -> int:
    return hash(reply.calls[0].id if reply.calls else (answered, reply.text.strip()))


def _first_and_last_input(messages: Sequence[Message]) -> int:
    def first_text(ordered: Iterable[Message]) -> str:
        return next((text_of(each.content) for each in ordered if isinstance(each, User | ToolResult)), "")

    return hash((first_text(messages), first_text(reversed(messages))))


class Lineage:
    """`named` is always the name that the client gave its session, if it gave one."""

    def __init__(self) -> None:
        self._marked: SizedLru[tuple[str, str | None, int], tuple[Strand, int]] = SizedLru(_MARKS_BYTES)
        self._latest: SizedLru[Strand, SessionStep | None] = SizedLru(_PROMPTS_BYTES)

    def mark(self, owner: str, named: str | None, mark: int, step: SessionStep) -> None:
        self._marked.put((owner, named, mark), (step.strand, step.number), size=0)

    def follow(
        self, owner: str, named: str | None, marks: Iterable[int], prompt: PromptChecksums, beside: SessionStep | None
    ) -> tuple[SessionStep, SessionStep | None]:
        """The prompt's step, and the one to compare it with. The first of `marks` that is known decides.

        `beside` is another step of the same request. A prompt that follows nothing joins its session.
        """
        name_if_new = named or (beside.strand.session if beside else f"sess_{secrets.token_hex(12)}")
        found = next(filter(None, (self._marked.get((owner, named, mark)) for mark in marks)), None)
        if found is None:
            return self.extend(Strand(name_if_new), prompt), None
        strand, number = found
        latest = self._latest.get(strand)
        if number == strand.length or (latest and _repeats(prompt, latest.prompt)):
            return self.extend(strand, prompt), latest
        if number == 1 and not named:  # Most likely another client's session, which began alike.
            return self.extend(Strand(name_if_new), prompt), None
        return self.extend(Strand(strand.session, length=number), prompt), latest

    def extend(self, strand: Strand, prompt: PromptChecksums) -> SessionStep:
        strand.length += 1
        step = SessionStep(f"step_{secrets.token_hex(12)}", strand, strand.length, prompt)
        self._keep(strand, step)
        return step

    def withdraw(self, step: SessionStep, previous: SessionStep | None) -> None:
        """For a prompt that was never prefilled. Its retry has to be compared with the one that the cache may have."""
        if step.number == step.strand.length:
            step.strand.length -= 1
            self._keep(step.strand, previous)

    def _keep(self, strand: Strand, latest: SessionStep | None) -> None:
        self._latest.put(strand, latest, _STEP_BYTES + (latest.prompt.tokens.nbytes if latest else 0))


def _repeats(prompt: PromptChecksums, earlier: PromptChecksums) -> bool:
    return prompt.shared_with(earlier) >= len(earlier) - REPLY_OPENING_TOKENS
