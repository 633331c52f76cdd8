"""Has the served model summarise a conversation.

The prompt is the conversation as it was last sent, with its tools and settings, and then a request for the summary. So
it extends the cached prefix. The answer is begun for the model, which keeps it from calling a tool or spending the
little room that is left on reasoning.

A conversation may have outgrown the context, as by one long tool result. Then as much of it as fits is summarised
first. The rest follows as plain text, a context at a time, each time after the summary so far.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from parsers.conversation import Assistant, Conversation, Image, Instruction, Message, Speech, ToolResult, User, text_of
from parsers.errors import InvalidRequestError
from runtime.agent.assignment import Assignment
from runtime.agent.compacted import opening_instructions, summary_message
from runtime.agent.compaction import CompactionRule
from runtime.agent.stepwise import StepwiseJob
from runtime.errors import ApiError
from runtime.generation.choices.output import Listener
from runtime.generation.plan import Plan, Sampling
from runtime.generation.service import Service
from runtime.generation.workers import in_worker
from runtime.prompting import prompts

_REQUEST = (
    "This conversation is about to be replaced by a summary, and you will go on from that summary alone. Write it now, "
    "as plain text of at most {words} words, and call no tool. {contents}"
)
_USUAL_CONTENTS = (
    "Include the user's goals and standing instructions, what has been done and decided, the names, paths and figures "
    "that are still needed, and what remains to be done."
)
_OPENING = Assistant([Speech("Summary of the conversation so far:")])
_MOST_RESERVED_TOKENS = 4096
_TOKENS_PER_WORD = 3
"""Generous, since a summary that is cut off is of no use."""


class SummaryError(ApiError):
    def __init__(self, reason: str) -> None:
        super().__init__(502, "compaction_failed", f"the history was not compacted, because {reason}")


class Summariser:
    def __init__(
        self, service: Service, assignment: Assignment, conversation: Conversation, tokens_left: int | None
    ) -> None:
        """The summary is sampled like the reply, without its stops and limits. It is asked to fit half the budget."""
        self._service = service
        self._caller = assignment.caller
        self._param = assignment.param
        self._rule = assignment.compaction or CompactionRule()
        self._conversation = conversation
        self._context = service.engine.max_tokens
        self._reserve = min(self._context // 8, _MOST_RESERVED_TOKENS)
        room = min(self._reserve, tokens_left // 2) if tokens_left and self._rule.is_in_budget else self._reserve
        contents = self._rule.instructions or _USUAL_CONTENTS
        self._request = User([_REQUEST.format(words=max(room // _TOKENS_PER_WORD, 1), contents=contents)])
        asked = assignment.sampling
        parameters = replace(
            asked.parameters, max_tokens=2 * self._reserve, min_tokens=None, stop_tokens=None, ignore_eos=False
        )
        self._sampling = Sampling(parameters, cache_salt=asked.cache_salt)
        self._instructions = opening_instructions(conversation.messages)
        self._first_plan: Plan | None = None
        self._unread: list[Message] = []
        """What the prompts so far had no room for, as plain text."""

    async def prepare(self) -> None:
        """Raises what can be refused. It comes before `summarise`."""
        messages = self._conversation.messages
        if await self._fits(messages):
            self._first_plan = await self._plan(messages)
            return
        count = await self._count_that_fits([], messages)
        while count and isinstance(messages[count], ToolResult):  # A call stays with its results.
            count -= 1
        count = max(count, len(self._instructions))
        self._unread = await in_worker(self._caller, lambda: self._in_pieces(messages[count:]))
        self._first_plan = await self._plan_with_unread(messages[:count])

    async def summarise(self, job: StepwiseJob, listener: Listener) -> str:
        assert self._first_plan
        summary = await self._generate(job, self._first_plan, listener)
        while self._unread:
            plan = await self._plan_with_unread([*self._instructions, summary_message(summary)], must_read=True)
            summary = await self._generate(job, plan, listener)
        return summary

    async def _generate(self, job: StepwiseJob, plan: Plan, listener: Listener) -> str:
        output = await job.generate(plan, listener, self._rule.is_in_budget)
        summary = output.text_of("text").strip()
        if output.finish_reason == "length":
            raise SummaryError("the model's summary ran past its token limit")
        if not summary:
            raise SummaryError("the model wrote no summary")
        return summary

    async def _plan_with_unread(self, head: Sequence[Message], must_read: bool = False) -> Plan:
        """The prompt has `head`, and then as much of the unread text as fits."""
        count = await self._count_that_fits(head, self._unread)
        if not count and (must_read or len(head) == len(self._instructions)):
            size = "instructions and tools that leave no room to compact it"
            raise prompts.too_long(size, self._context, self._param)
        read, self._unread = self._unread[:count], self._unread[count:]
        return await self._plan([*head, *read])

    async def _plan(self, messages: Sequence[Message]) -> Plan:
        return await self._service.plan(self._caller, self._asking_for_summary(messages), self._sampling, self._param)

    async def _count_that_fits(self, head: Sequence[Message], messages: Sequence[Message]) -> int:
        """How many of the messages fit after `head`, by binary search."""
        fitting, too_many = 0, len(messages) + 1
        while too_many - fitting > 1:
            middle = (fitting + too_many) // 2
            if await self._fits([*head, *messages[:middle]]):
                fitting = middle
            else:
                too_many = middle
        return fitting

    async def _fits(self, messages: Sequence[Message]) -> bool:
        try:
            prompt = await self._service.render(self._caller, self._asking_for_summary(messages), self._param)
        except InvalidRequestError as error:
            if error.code == prompts.OVERFLOW:
                return False
            raise
        return len(prompt) + self._reserve <= self._context

    def _asking_for_summary(self, messages: Sequence[Message]) -> Conversation:
        return replace(self._conversation, messages=[*messages, self._request], prefill=_OPENING, is_aside=True)

    def _in_pieces(self, messages: Sequence[Message]) -> list[Message]:
        """User messages, each short enough to leave most of the context free."""
        text = "\n\n".join(line for message in messages for line in _as_text(message))
        prompts.check_characters(len(text), self._context, self._param)  # This bounds the number of generations.
        size = self._context // 8
        return [User([text[start : start + size]]) for start in range(0, len(text), size)]


def _as_text(message: Message) -> Iterator[str]:
    if isinstance(message, Instruction):
        yield f"An instruction was given:\n{message.text}"
        return
    if isinstance(message, Assistant):
        if message.text:
            yield f"You said:\n{message.text}"
        for call in message.calls:
            yield f"You called {call.name} with:\n{call.arguments}"
        return
    text = text_of(["[an image]" if isinstance(part, Image) else part for part in message.content])
    if isinstance(message, ToolResult):
        yield f"{message.call.name} returned:\n{text}"
    else:
        yield f"The user said:\n{text}"
