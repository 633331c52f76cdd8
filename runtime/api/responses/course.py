"""What one response does: it fills the cache, or compacts its history, or answers and runs tools.

An *action* is a generation or a compaction. `prepare` makes the first one ready, so that a request which has to be
refused is refused before its first event. `follow` then runs on the response's `Loop`. Every later prompt is made from
the request's history and the items that the writer has so far. So whatever adds an item has only to give it to the
writer, and ask for `_next_plan`.
"""

import contextlib
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from parsers.conversation import Conversation, User
from parsers.errors import InvalidRequestError
from runtime.api.responses.hosted.runner import ToolRunner
from runtime.api.responses.request import ResponsesRequest
from runtime.api.responses.turn import conversation_of, offer_of
from runtime.api.responses.writer import ResponseWriter
from runtime.api.state import ServerState
from runtime.generation.caller import Caller
from runtime.generation.output import Item, Listener, Output, WriteDelta
from runtime.generation.plan import Plan, Sampling
from runtime.generation.sealing import COMPACTION
from runtime.generation.workers import in_worker, in_worker_unless_small
from runtime.responses.compaction import Division, divide
from runtime.responses.loop import Loop
from runtime.responses.run import Turn
from runtime.responses.summary import Summariser, SummaryError
from runtime.store.entries import Entry

_DELTAS_PER_PROGRESS_EVENT = 64


@dataclass(frozen=True, slots=True)
class _Compaction:
    """One that is ready to run."""

    division: Division
    summariser: Summariser
    uncompacted_plan: Plan | None = None
    """What the response can do in its place if it fails."""


class ResponseCourse:
    def __init__(
        self, body: ResponsesRequest, caller: Caller, turn: Turn, writer: ResponseWriter, state: ServerState
    ) -> None:
        self._body = body
        self._caller = caller
        self._turn = turn
        self._writer = writer
        self._service = state.service
        self._sealer = state.backend.sealer
        self._reports_progress = state.settings.reasoning_events != "open-responses"  # That has no such event.
        self._offer = offer_of(body, state.service, state.backend)
        self._tools = None
        if self._offer.needs_a_runner(turn.entries):
            self._tools = ToolRunner(body, turn, self._offer, caller.owner, writer)
        self._first_action: Plan | _Compaction | None = None

    async def prepare(self) -> None:
        if self._body.only_warms_up:
            self._first_action = await self._plan_warm_up(self._turn.conversation)
        elif self._body.only_compacts:
            division = await self._divide(self._service.engine.max_tokens // 8, is_answered_now=False)
            self._first_action = await self._prepare_compaction(division)
        else:
            self._first_action = await self._next_action(self._turn.conversation)

    async def follow(self, loop: Loop) -> None:
        action = self._first_action
        assert action
        if isinstance(action, _Compaction) and self._body.only_compacts:
            await self._compact_on_request(loop, action)
        elif isinstance(action, Plan) and self._body.only_warms_up:
            await self._warm_up(loop, action)
        elif self._tools:
            await self._answer_with_tools(loop, action, self._tools)
        else:
            await loop.generate(await self._plan_after(loop, action), self._writer)

    async def _warm_up(self, loop: Loop, plan: Plan) -> None:
        """An MCP server's tools come early in the prompt, so a prefix without them would be of no use."""
        if self._tools and self._tools.has_servers_to_list:
            with contextlib.closing(self._tools):
                await self._tools.list_servers(loop)
            plan = await self._plan_warm_up(await self._conversation(self._history()))
        await loop.prefill(plan)

    async def _answer_with_tools(self, loop: Loop, action: Plan | _Compaction, tools: ToolRunner) -> None:
        with contextlib.closing(tools):
            # Lists and approved calls change the prompt. The first action has then served only as a check.
            if tools.has_servers_to_list or tools.has_approved_calls:
                await tools.list_servers(loop)
                await tools.run_approved_calls(loop)
                plan = await self._plan_if_room_is_left(loop, tools)
            else:
                plan = await self._plan_after(loop, action)
            while plan and await tools.generate(loop, plan, self._history()):
                plan = await self._plan_if_room_is_left(loop, tools)

    async def _plan_if_room_is_left(self, loop: Loop, tools: ToolRunner) -> Plan | None:
        """Results that fill the context end the response as a long answer would. An error would hide what has run."""
        try:
            return await self._next_plan(loop)
        except InvalidRequestError as error:
            if error.code != "context_length_exceeded" or not tools.has_called:
                raise
        loop.finish_reason = "length"
        return None

    async def _next_plan(self, loop: Loop) -> Plan:
        """For a generation that follows the writer's items. The history is compacted first, if that is due."""
        conversation = await self._conversation(self._history())
        if self._tools:
            self._tools.narrow_choice(conversation)
        return await self._plan_after(loop, await self._next_action(conversation))

    async def _next_action(self, conversation: Conversation) -> Plan | _Compaction:
        """The plan for this conversation, or the compaction that has to come before it."""
        threshold = self._body.compaction_threshold(self._service.engine.max_tokens)
        if threshold is None:
            return await self._plan(conversation)
        plan = None
        try:
            plan = await self._service.plan(self._caller, conversation, self._sampling(), "input")
        except InvalidRequestError as error:
            if error.code != "context_length_exceeded":
                raise
        if plan and len(plan.prompts[0].prompt) <= threshold:
            return plan
        division = await self._divide(threshold // 4, is_answered_now=True)
        if not division.has_work_to_summarise:
            return plan or await self._plan(conversation)
        return await self._prepare_compaction(division, plan)

    async def _plan_after(self, loop: Loop, action: Plan | _Compaction) -> Plan:
        if isinstance(action, Plan):
            return action
        try:
            summary = await action.summariser.summarise(loop, Listener())
        except SummaryError:
            if action.uncompacted_plan is None:
                raise
            self._caller.log_fields["compaction"] = "failed"
            return action.uncompacted_plan
        self._begin_compaction_item()
        await self._end_compaction_item(action.division, summary)
        return await self._next_plan(loop)

    async def _compact_on_request(self, loop: Loop, compaction: _Compaction) -> None:
        with contextlib.ExitStack() as on_failure:
            self._begin_compaction_item()
            on_failure.callback(self._writer.drop_item)
            listener = _Progress(self._report_progress) if self._reports_progress else Listener()
            summary = await compaction.summariser.summarise(loop, listener)
            await self._end_compaction_item(compaction.division, summary)
            on_failure.pop_all()

    def _begin_compaction_item(self) -> None:
        self._writer.begin_item({"type": "compaction", "id": f"cmp_{secrets.token_hex(16)}", "encrypted_content": ""})

    def _report_progress(self) -> None:
        self._writer.report("response.compaction.compacting")

    async def _end_compaction_item(self, division: Division, summary: str) -> None:
        record = division.with_summary(summary).to_record()
        sealed = await in_worker(self._caller, lambda: self._sealer.seal(self._caller.owner, record, COMPACTION))
        self._writer.end_item({"encrypted_content": sealed}, record)
        self._caller.log_fields["compaction"] = "done"

    async def _divide(self, most_kept_tokens: int, is_answered_now: bool) -> Division:
        history, vocabulary = self._history(), self._service.vocabulary
        return await in_worker(self._caller, lambda: divide(history, vocabulary, most_kept_tokens, is_answered_now))

    async def _prepare_compaction(self, division: Division, uncompacted_plan: Plan | None = None) -> _Compaction:
        conversation = await self._conversation(division.to_summarise)
        if conversation.prefill:
            raise InvalidRequestError("a message that is being continued can't be compacted", "continue_final_message")
        summariser = Summariser(self._service, self._caller, conversation, self._body.to_sampling())
        await summariser.prepare()
        return _Compaction(division, summariser, uncompacted_plan)

    async def _plan_warm_up(self, conversation: Conversation) -> Plan:
        """Many chat templates refuse a conversation without a question, so it may get an empty one."""
        if not any(isinstance(message, User) for message in conversation.messages):
            conversation = replace(conversation, messages=[*conversation.messages, User([""])])
        asked = self._body.to_sampling()
        sampling = Sampling(replace(asked.parameters, max_tokens=1, min_tokens=None), cache_salt=asked.cache_salt)
        return await self._service.plan(self._caller, conversation, sampling, "input", self._body.to_truncation())

    async def _plan(self, conversation: Conversation) -> Plan:
        return await self._service.plan(
            self._caller, conversation, self._sampling(), "input", self._body.to_truncation()
        )

    def _sampling(self) -> Sampling:
        return self._tools.sampling() if self._tools else self._body.to_sampling()

    def _history(self) -> list[Entry]:
        return [*self._turn.entries, *self._writer.entries()]

    async def _conversation(self, entries: Sequence[Entry]) -> Conversation:
        """It has the tools of the whole history, also where `entries` are only the part that is to be summarised."""
        history = self._history()

        def build() -> Conversation:
            return conversation_of(self._body, entries, self._offer.tools(history), self._service.format)

        return await in_worker_unless_small(self._caller, build)


class _Progress(Listener):
    """Reports that a summary is being written, and nothing of what it says."""

    def __init__(self, report: Callable[[], None]) -> None:
        self._report = report
        self._delta_count = 0

    def open_item(self, output: Output, item: Item) -> WriteDelta:
        return self._count_delta

    def _count_delta(self, text: str) -> None:
        if self._delta_count % _DELTAS_PER_PROGRESS_EVENT == 0:
            self._report()
        self._delta_count += 1
