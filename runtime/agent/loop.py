"""The loop: list the MCP servers and run approved calls; then generate, run the reply's calls, and go round again.

Each round starts with a *step* that is ready to run: the plan for a reply, or the compaction that has to come first.
`prepare` makes the first one, so that a request which has to be refused is refused before its first event.
"""

import secrets
from dataclasses import dataclass, replace

from parsers.browsing import CitingParser, pages_by_cursor
from parsers.conversation import Assistant, Call, Conversation, Message, ToolChoice, ToolResult, User
from parsers.errors import InvalidRequestError
from runtime.agent.assignment import Approval, Assignment
from runtime.agent.calls import CallRunner
from runtime.agent.compaction import Division, divide
from runtime.agent.history import NO_OUTPUT
from runtime.agent.hosted import HOSTED_KINDS, MCP, PYTHON
from runtime.agent.reply import ReplySorter
from runtime.agent.stepwise import StepwiseJob
from runtime.agent.summary import Summariser, SummaryError
from runtime.agent.writer import HostedCall, Writer
from runtime.generation.caps import with_output_cap
from runtime.generation.choices.output import Listener
from runtime.generation.plan import Plan, Sampling
from runtime.generation.service import Service
from runtime.generation.workers import in_worker
from runtime.prompting.prompts import OVERFLOW

_LEAST_BUDGET_TO_COMPACT = 512
"""With fewer tokens for a summary and an answer together, a history that still fits is answered as it is."""


@dataclass(frozen=True, slots=True)
class _Reply:
    conversation: Conversation
    plan: Plan


@dataclass(frozen=True, slots=True)
class _Compaction:
    division: Division
    summariser: Summariser
    uncompacted: _Reply | None
    """The step to take if this one fails."""


_Step = _Reply | _Compaction


class AgentLoop(StepwiseJob):
    def __init__(self, service: Service, assignment: Assignment, writer: Writer) -> None:
        capped = with_output_cap(assignment.sampling.parameters, assignment.hosted.toolbox.settings)
        super().__init__(service, writer, capped.max_tokens)
        self._assignment = assignment
        self._history = assignment.history
        self._runner = CallRunner(assignment.hosted, assignment.history, assignment.caller)
        self._first_step: _Step | None = None
        self.needs_client = False
        """Whether the last reply has a call for the client to run or approve."""

    @property
    def has_called(self) -> bool:
        """Whether a tool may have had an effect. A client must then not be led to send its request again."""
        return self._runner.has_called

    @property
    def has_unguarded_effect(self) -> bool:
        """Whether an MCP call may have changed something, with no approval to keep it from being made again."""
        return self._runner.has_unguarded_effect

    async def prepare(self) -> None:
        """Raises what can be refused. It comes before `start`."""
        param, most = self._assignment.param, self._runner.calls_left
        if len(self._assignment.approvals) > most:
            raise InvalidRequestError(f"{param}: at most {most} calls can be approved at once", param)
        self._first_step = await self._next_step()

    async def _run(self) -> None:
        step, self._first_step = self._first_step, None
        try:
            if await self._catch_up():
                step = await self._next_step()
            while step:
                step = await (self._reply(step) if isinstance(step, _Reply) else self._compact(step))
        finally:
            self._runner.close()
            self._writer.end_loop()

    async def _catch_up(self) -> bool:
        """Lists servers and runs approved calls. Returns whether there were any, since they change the prompt."""
        assignment = self._assignment
        labels = assignment.unlisted_servers if assignment.goal != "compact" else []
        approvals = assignment.approvals if assignment.goal == "answer" else ()
        if labels:
            await self.wait_for(self._runner.list_tools(labels, self._writer))
        for approval in approvals:
            await self._run_approved(approval)
        return bool(labels or approvals)

    async def _reply(self, step: _Reply) -> _Step | None:
        if self._assignment.goal == "warm up":
            await self.generate(step.plan, Listener())
            # The engine had to draw one token, but that is no output.
            self.usage.output_tokens = self.usage.reasoning_tokens = 0
            return None
        self._writer.begin_reply(step.conversation)
        sorter = ReplySorter(self._writer, self._runner, self.stop_if_wanted)
        output = await self.generate(step.plan, sorter)
        self.finish_reason = output.finish_reason
        self.needs_client = sorter.needs_client
        if output.finish_reason != "tool_calls" or not sorter.to_run:
            return None

        self._add_reply(sorter.message(output))
        for item, call in sorter.to_run:  # One after another, since a cell or a page may build on the last.
            written = item.to_part()
            assert isinstance(written, Call)
            self._history.messages.append(ToolResult(written, [await self._run_call(call)]))
        return None if sorter.needs_client else await self._next_step()

    def _add_reply(self, reply: Assistant) -> None:
        frame = self._assignment.frame
        if frame.prefill:
            reply = Assistant([*frame.prefill.parts, *reply.parts])
            frame.prefill = None
        self._history.messages.append(reply)

    async def _run_call(self, call: HostedCall) -> str:
        """Returns what the model reads."""
        self._writer.begin_run(call)
        outcome = await self.wait_for(self._runner.run(call))
        self._writer.end_run(call, outcome)
        return outcome.text or (NO_OUTPUT if call.kind == PYTHON else "")

    async def _run_approved(self, approval: Approval) -> None:
        asked = approval.call
        earlier_outcome = await self.wait_for(approval.spend())
        call_id = secrets.token_hex(16) if earlier_outcome else approval.key
        call = HostedCall(MCP, call_id, asked.name, asked.namespace or "", arguments=asked.arguments)
        call.approval_id = approval.id
        self.accept()  # The client has to hear of this call, whatever follows.
        self._runner.calls_left -= 1
        self._runner.has_called = True
        self._writer.open_call(call)(call.arguments)
        self._writer.close_call(call, None)
        if earlier_outcome:
            self._writer.end_run(call, earlier_outcome)
        self._history.answer_late(asked, earlier_outcome.text if earlier_outcome else await self._run_call(call))

    async def _compact(self, step: _Compaction) -> _Step | None:
        """A compaction that nobody asked for is announced only once it has succeeded."""
        assignment = self._assignment
        is_asked_for = assignment.goal == "compact"
        listener = self._writer.begin_compaction() if is_asked_for else Listener()
        try:
            summary = await step.summariser.summarise(self, listener)
        except SummaryError:
            assignment.caller.log_fields["compaction"] = "failed"
            if self.tokens_left == 0:
                self.finish_reason = "length"
            elif step.uncompacted is None:
                raise
            return step.uncompacted
        if not is_asked_for:
            self._writer.begin_compaction()
        compacted = step.division.with_summary(summary, self._history.memory)
        await self._writer.end_compaction(compacted)
        assignment.caller.log_fields["compaction"] = "done"
        self._history.messages = compacted.messages()
        self._history.memory = compacted.memory
        if is_asked_for or (assignment.compaction and assignment.compaction.pauses):
            return None
        return await self._next_step()

    async def _next_step(self) -> _Step | None:
        """Results that fill the context end the loop as a long answer would. An error would hide what has run."""
        try:
            if self._assignment.goal == "warm up":
                return await self._prepare_warm_up()
            if self._assignment.goal == "compact":
                division = await self._divide(self._service.engine.max_tokens // 8, is_answered_now=False)
                return await self._prepare_compaction(division, None)
            return await self._prepare_reply_or_compaction()
        except InvalidRequestError as error:
            if error.code != OVERFLOW or not self.has_called:
                raise
        self.finish_reason = "length"
        return None

    async def _prepare_reply_or_compaction(self) -> _Step:
        rule = self._assignment.compaction
        if rule is None:
            return await self._prepare_reply(may_truncate=True)
        threshold = rule.threshold_in(self._service.engine.max_tokens)
        reply = None
        try:
            reply = await self._prepare_reply(may_truncate=False)
        except InvalidRequestError as error:
            if error.code != OVERFLOW:
                raise
        lacks_budget = (
            rule.is_in_budget and self.tokens_left is not None and self.tokens_left < _LEAST_BUDGET_TO_COMPACT
        )
        if reply and (len(reply.plan.prompts[0].prompt) <= threshold or lacks_budget):
            return reply
        division = await self._divide(threshold // 4, is_answered_now=not rule.pauses)
        if not division.has_work_to_summarise:
            return reply or await self._prepare_reply(may_truncate=True)
        return await self._prepare_compaction(division, reply)

    async def _prepare_reply(self, may_truncate: bool) -> _Reply:
        assignment = self._assignment
        conversation = self._conversation(self._history.messages)
        sampling = assignment.sampling
        if self.has_called:  # The reply before the call has met the minimum.
            sampling = replace(sampling, parameters=replace(sampling.parameters, min_tokens=None))
        truncation = assignment.truncation if may_truncate else None
        plan = await self._service.plan(assignment.caller, conversation, sampling, assignment.param, truncation)
        if assignment.hosted.has_browser and (pages := pages_by_cursor(self._history.memory.pages)):
            writes_links = not (conversation.output_format or conversation.text_format)
            plan.wrap_parsers(lambda parser: CitingParser(parser, pages, writes_links))
        return _Reply(conversation, plan)

    async def _prepare_warm_up(self) -> _Reply:
        """Many chat templates refuse a conversation without a question, so it may get an empty one."""
        assignment, messages = self._assignment, self._history.messages
        has_question = any(isinstance(message, User) for message in messages)
        conversation = self._conversation(messages if has_question else [*messages, User([""])])
        asked = assignment.sampling
        sampling = Sampling(replace(asked.parameters, max_tokens=1, min_tokens=None), cache_salt=asked.cache_salt)
        plan = await self._service.plan(
            assignment.caller, conversation, sampling, assignment.param, assignment.truncation
        )
        return _Reply(conversation, plan)

    async def _prepare_compaction(self, division: Division, uncompacted: _Reply | None) -> _Compaction:
        conversation = self._conversation(list(division.to_summarise))
        summariser = Summariser(self._service, self._assignment, conversation, self.tokens_left)
        await summariser.prepare()
        return _Compaction(division, summariser, uncompacted)

    async def _divide(self, most_kept_tokens: int, is_answered_now: bool) -> Division:
        messages, vocabulary = self._history.messages, self._service.vocabulary
        caller = self._assignment.caller
        return await in_worker(caller, lambda: divide(messages, vocabulary, most_kept_tokens, is_answered_now))

    def _conversation(self, messages: list[Message]) -> Conversation:
        """At the limit the server's tools can't be called. They stay declared, so that the prompt keeps its start."""
        conversation = self._assignment.conversation(messages, self.has_called)
        if not self._runner.calls_left:
            allowed = [tool for tool in conversation.callable_tools if tool.kind not in HOSTED_KINDS]
            parallel = conversation.tool_choice.parallel
            conversation.tool_choice = ToolChoice("auto" if allowed else "none", allowed or None, parallel)
        return conversation
