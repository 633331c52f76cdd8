"""All the choices of one plan, from their submission to the engine to their end.

A prompt may first have to wait for room in its rank's cache. Then only its first choice is submitted. The others follow
when the engine has prefilled that prompt, on the same rank, so that they find it in the radix cache.

The engine feeds each `Choice` directly. The generation hears of a choice only twice, through the choice's futures:
when it is prefilled and when it ends.
"""

import asyncio
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from time import monotonic

from parsers.errors import InvalidRequestError
from parsers.tokens.vocabulary import Vocabulary
from runtime.engine.base import Abort, Engine, EngineRequest, Prefill, Receiver
from runtime.engine.grammar_watch import submit_watched
from runtime.errors import ApiError, as_api_error
from runtime.generation.ahead import FinishedTurn, PrefillAhead
from runtime.generation.choices.choice import Choice, ChoiceOptions
from runtime.generation.choices.exact import ExactTokens
from runtime.generation.choices.exact_receiver import ExactReceiver
from runtime.generation.choices.output import Listener
from runtime.generation.job import Job
from runtime.generation.plan import Plan
from runtime.generation.prefill_only import prefill_prefix
from runtime.generation.recorder import Recorder
from runtime.generation.step_report import StepReport, log_steps
from runtime.prompting.recall import Recall
from runtime.sessions.dispatch import Submission
from runtime.sessions.lineage import LATEST, Lineage
from runtime.sessions.placement import Place, Placement
from runtime.sessions.slices import OnPrefilled, Slices
from runtime.telemetry.metrics import Metrics


@dataclass(frozen=True)
class Shared:
    """What all of a service's generations use."""

    engine: Engine
    vocabulary: Vocabulary
    recall: Recall
    metrics: Metrics
    placement: Placement
    ahead: PrefillAhead
    lineage: Lineage
    recorder: Recorder | None


class Generation(Job):
    def __init__(self, plan: Plan, listener: Listener, shared: Shared) -> None:
        super().__init__()
        self._plan = plan
        self._listener = listener
        self._shared = shared
        self._metrics = metrics = shared.metrics
        self._places: list[Place] = []
        self._reports: list[StepReport] = []
        """Both have one for each prompt."""
        self._slices: dict[int, Slices] = {}
        self._submissions: dict[int, Submission] = {}
        self._aborts: dict[int, Abort] = {}
        self._second_tries: set[asyncio.Task[None]] = set()
        self._prompts_waiting = len(plan.prompts)
        self._choices_running = [plan.sampling.choices] * len(plan.prompts)
        """For each prompt."""

        options = ChoiceOptions(shared.vocabulary, plan.stops, plan.items_have_logprobs, plan.one_call_only, plan.stamp)
        self._choices = [
            Choice(index, parser, listener, options, metrics.token_gap.observe)
            for index, parser in enumerate(plan.parsers)
        ]
        self._receivers: Sequence[Receiver] = self._exact_receivers() if plan.sampling.is_exact else self._choices
        self.outputs = [choice.output for choice in self._choices]
        for index, choice in enumerate(self._choices):
            choice.ended.add_done_callback(functools.partial(self._on_choice_ended, index))
            if plan.second_try:
                choice.on_empty = functools.partial(self._on_empty, index)
        for number, request in enumerate(plan.prompts):
            first_index = number * plan.sampling.choices
            place = shared.placement.place(plan.caller.tenant, request, plan.history_tokens)
            self._places.append(place)
            self._reports.append(self._begin_step(place))
            shared.placement.enter(place, functools.partial(self._on_admitted, first_index), self.fail)
        plan.caller.last_step = self._reports[0].step
        plan.caller.log_fields.setdefault("session", plan.caller.last_step.strand.session)

    def _begin_step(self, place: Place) -> StepReport:
        caller, replies, lineage = self._plan.caller, self._plan.reply_marks, self._shared.lineage
        prompt, pause = place.ticket.prompt, place.ticket.previous
        if previous := caller.last_step:
            step = lineage.extend(previous.strand, prompt)
        else:
            marks = [replies.of_last_reply if replies else None, pause.ending if pause else None]
            if caller.named_session and self._plan.history_tokens:
                marks.append(LATEST)
            first = self._reports[0].step if self._reports else None
            step, previous = lineage.follow(caller.owner, caller.named_session, filter(None, marks), prompt, first)
        lineage.mark(caller.owner, caller.named_session, prompt.ending(), step)
        if caller.named_session:
            lineage.mark(caller.owner, caller.named_session, LATEST, step)
        return StepReport(caller, step, previous, "chat" if replies else "text_completion", self._plan.sampling.choices)

    def _report_of(self, index: int) -> StepReport:
        return self._reports[index // self._plan.sampling.choices]

    def _exact_receivers(self) -> list[ExactReceiver]:
        sampling = self._plan.sampling
        prompts = [ExactTokens(request.prompt) for request in self._plan.prompts]
        return [
            ExactReceiver(choice, prompts[index // sampling.choices], sampling, self._listener)
            for index, choice in enumerate(self._choices)
        ]

    def _place_of(self, index: int) -> Place:
        return self._places[index // self._plan.sampling.choices]

    def _on_admitted(self, first_index: int) -> None:
        self._place_of(first_index).rank.prefilling += 1
        self._choices[first_index].prefilled.add_done_callback(functools.partial(self._on_prefilled, first_index))
        place, request = self._place_of(first_index), self._plan.prompts[first_index // self._plan.sampling.choices]
        send_rest = functools.partial(self._send_after_slices, first_index)
        if request.images or request.scores_prompt:  # Neither would find its slices in the cache.
            send_rest(len(request.prompt) - place.ticket.expected_cached_tokens, place.ticket.precedence)
            return
        send_slice = functools.partial(self._send_slice, first_index)
        self._slices[first_index] = Slices(place, send_slice, send_rest, self.fail)
        self._slices[first_index].start()

    def _send_slice(self, index: int, length: int, on_prefilled: OnPrefilled) -> Abort:
        report, request = self._report_of(index), self._plan.request(index, self._place_of(index).dp_rank)
        request.prompt = request.prompt[:length]
        request.priority = None
        report.note_sent(request)

        def wait_again(outcome: Prefill | ApiError) -> None:
            report.note_held()
            on_prefilled(outcome)

        return prefill_prefix(self._shared.engine, request, wait_again)

    def _send_after_slices(self, index: int, prefill_tokens: int, precedence: float) -> None:
        self._slices.pop(index, None)
        self._submit(index, None, prefill_tokens, precedence)

    def _submit(
        self, index: int, request: EngineRequest | None = None, prefill_tokens: int = 0, precedence: float | None = None
    ) -> None:
        place = self._place_of(index)
        request = request or self._plan.request(index, place.dp_rank)
        if self._shared.placement.is_shared:  # In the engine, a priority would pass other tenants' requests.
            request.priority = None
        send = functools.partial(self._send, index, request)
        self._submissions[index] = Submission(place.ticket.tenant, prefill_tokens, send)
        place.rank.running += 1
        place.rank.dispatcher.add(
            self._submissions[index], place.ticket.precedence if precedence is None else precedence
        )

    def _send(self, index: int, request: EngineRequest) -> None:
        report, receiver = self._report_of(index), self._receivers[index]
        report.note_sent(request)
        if self._shared.recorder:
            receiver = report.keeping_tokens(receiver, index % self._plan.sampling.choices, request.prompt)
        self._aborts[index] = submit_watched(self._shared.engine, request, receiver)

    def _leave_engine(self, index: int) -> None:
        if submission := self._submissions.pop(index, None):
            rank = self._place_of(index).rank
            rank.running -= 1
            rank.dispatcher.remove(submission)
        if abort := self._aborts.pop(index, None):
            abort()

    def _leave_place(self, number: int) -> None:
        count = self._plan.sampling.choices
        choices = self._choices[number * count : (number + 1) * count]
        output_tokens = sum(sum(choice.token_counts.values()) for choice in choices)
        ends_in_call = any(choice.output.finish_reason == "tool_calls" for choice in choices)
        self._shared.placement.leave(self._places[number], output_tokens, ends_in_call)

    def _on_prefilled(self, first_index: int, prefilled: asyncio.Future[Prefill]) -> None:
        place = self._place_of(first_index)
        place.rank.prefilling -= 1
        if prefilled.cancelled() or self.ended.done():
            return
        prefill, miss = self._shared.placement.note_prefill(place, prefilled.result())
        self._report_of(first_index).note_prefill(prefill, miss)
        if submission := self._submissions.get(first_index):
            place.rank.dispatcher.note_prefill(submission)
        for index in range(first_index + 1, first_index + self._plan.sampling.choices):
            self._submit(index)
        self.usage.prompt_tokens += prefill.prompt_tokens
        self.usage.cached_tokens += prefill.cached_tokens
        self._metrics.host_tokens += prefill.host_tokens
        self._prompts_waiting -= 1
        if not self._prompts_waiting:
            self._count_first_token()
            self.accepted.set_result(None)

    def _on_empty(self, index: int) -> None:
        task = asyncio.create_task(self._try_again(index))
        self._second_tries.add(task)
        task.add_done_callback(self._second_tries.discard)

    async def _try_again(self, index: int) -> None:
        """The choice keeps its place, so the second try finds the first in the cache and doesn't wait for room."""
        assert self._plan.second_try
        self._leave_engine(index)
        choice = self._choices[index]
        first = self._plan.request(index, self._place_of(index).dp_rank)
        reasoning, spent_tokens = choice.output.text_of("reasoning"), sum(choice.token_counts.values())
        try:
            second = await self._plan.second_try.prepare(first, reasoning, choice.parser.transcript(), spent_tokens)
            if second is None:
                choice.end(cut_off=True)
                return
            request, parser = second
            for wrap in self._plan.parser_wrappers:
                parser = wrap(parser)
            choice.go_on(parser)
            self._submit(index, request)
        except InvalidRequestError:  # This engine can't hold the model to a call or an answer.
            choice.end(cut_off=False)
        except Exception as error:
            self.fail(as_api_error(error))

    def _on_choice_ended(self, index: int, ended: asyncio.Future[ApiError | None]) -> None:
        self._leave_engine(index)
        number = index // self._plan.sampling.choices
        self._choices_running[number] -= 1
        if not self._choices_running[number]:
            self._leave_place(number)
        output, caller = self.outputs[index], self._plan.caller
        reply = output.to_message()
        if replies := self._plan.reply_marks:
            step = self._reports[number].step
            self._shared.lineage.mark(caller.owner, caller.named_session, replies.of_next(reply), step)
        if output.finish_reason == "tool_calls":
            self._shared.recall.remember(caller.owner, reply)
        elif output.finish_reason == "stop" and index == 0 and (conversation := self._plan.conversation_to_extend):
            self._shared.ahead.add(FinishedTurn(conversation, reply, self._plan.prompts[0], self._places[0]))
        if error := ended.result():
            self.fail(error)
        elif not self.ended.done():
            self._reports[number].note_finish(output.finish_reason or "stop")
            if not any(self._choices_running):
                self._end(output.finish_reason or "stop")

    def _break_off(self, reason: str) -> None:
        self._metrics.aborts[reason] += 1
        for task in self._second_tries:
            task.cancel()
        while self._slices:
            self._slices.popitem()[1].cancel()
        for index in list(self._submissions):
            self._leave_engine(index)
        for number in range(len(self._places)):
            self._leave_place(number)
        try:
            for choice in self._choices:
                choice.break_off()
        finally:
            self._end(reason)

    def _end(self, outcome: str) -> None:
        self._count_tokens()
        self._plan.caller.log_outcome(outcome, self.usage)
        for report in self._reports:
            report.end(outcome, self.error)
            if report.prefilled_at is None:
                self._shared.lineage.withdraw(report.step, report.previous)
            if self._shared.recorder:
                self._shared.recorder.add(report, self._shared.vocabulary)
        log_steps(self._reports)
        try:
            self._listener.end_generation()
            self._listener.flush()
        finally:
            self.ended.set_result(None)

    def _count_first_token(self) -> None:
        caller = self._plan.caller
        if "first_token_ms" not in caller.log_fields:  # Or it is a later generation of a loop.
            waited = monotonic() - caller.arrived
            self._metrics.first_token.observe(waited)
            caller.log_fields["first_token_ms"] = round(waited * 1000, 1)

    def _count_tokens(self) -> None:
        usage, metrics = self.usage, self._metrics
        for index, choice in enumerate(self._choices):
            report, repairs = self._report_of(index), [*choice.earlier_repairs, *choice.parser.repairs]
            report.output_tokens.update(choice.token_counts)
            report.repairs.update(repairs)
            usage.output_tokens += sum(choice.token_counts.values())
            usage.reasoning_tokens += choice.token_counts["reasoning"]
            metrics.output_tokens.update(choice.token_counts)
            metrics.repairs.update(repairs)
            metrics.tool_calls += len(choice.output.calls)
            metrics.calls_not_json += sum(item.has_broken_arguments() for item in choice.output.items)
        metrics.prompt_tokens += usage.prompt_tokens
        metrics.cached_tokens += usage.cached_tokens
        counts = {"prompt": usage.prompt_tokens, "cached": usage.cached_tokens, "output": usage.output_tokens}
        metrics.count_for_tenant(self._plan.caller.tenant.label, counts)
        metrics.first_token.fold()
        metrics.token_gap.fold()
        metrics.session_wait.fold()
