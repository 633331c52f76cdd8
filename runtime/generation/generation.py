"""All the choices of one request, from their submission to the engine to their end."""

import asyncio
from time import monotonic

from parsers.tokens.vocabulary import Vocabulary
from runtime.engine.base import Engine, Prefill
from runtime.errors import ApiError
from runtime.generation.choice import Choice
from runtime.generation.output import Listener, Usage
from runtime.generation.plan import Plan
from runtime.generation.recall import Recall
from runtime.metrics import Metrics


class Generation:
    def __init__(
        self, plan: Plan, listener: Listener, engine: Engine, vocabulary: Vocabulary, recall: Recall, metrics: Metrics
    ) -> None:
        self.plan, self.listener, self.vocabulary, self.metrics = plan, listener, vocabulary, metrics
        self._engine, self._recall = engine, recall
        loop = asyncio.get_running_loop()
        self.accepted: asyncio.Future[None] = loop.create_future()
        """Done when the engine has taken every prompt, after which it refuses nothing."""
        self.ended: asyncio.Future[None] = loop.create_future()
        self.error: ApiError | None = None
        self.cancelled = False
        self.usage = Usage()
        self._choices = [Choice(index, parser, self) for index, parser in enumerate(plan.parsers)]
        self.outputs = [choice.output for choice in self._choices]
        self._prompts_waiting = len(plan.prompts)
        for choice in self._choices[:: plan.sampling.choices]:
            self._submit(choice)

    def on_prefill(self, choice: Choice, prefill: Prefill) -> None:
        """A prompt's other choices start only now, on the same rank, so that they find it in the radix cache."""
        index, per_prompt = choice.output.index, self.plan.sampling.choices
        if index % per_prompt:
            return
        for sibling in self._choices[index + 1 : index + per_prompt]:
            self._submit(sibling, prefill.dp_rank)
        self.usage.prompt_tokens += prefill.prompt_tokens
        self.usage.cached_tokens += prefill.cached_tokens
        self._prompts_waiting -= 1
        if not self._prompts_waiting:
            waited = monotonic() - self.plan.caller.arrived
            self.metrics.first_token.observe(waited)
            self.plan.caller.log_fields["first_token_ms"] = round(waited * 1000, 1)
            self.accepted.set_result(None)

    def on_choice_ended(self, choice: Choice) -> None:
        output = choice.output
        if output.finish_reason == "tool_calls":
            self._recall.remember(self.plan.caller.owner, output.to_step())
        if all(choice.ended for choice in self._choices):
            self._end(output.finish_reason or "stop")

    def fail(self, error: ApiError) -> None:
        if not self.ended.done():
            self.error = error.with_traceback(None)  # Its frames lead back here.
            self._break_off(error.code)

    def cancel(self, reason: str) -> None:
        """Does nothing once the generation has ended."""
        if not self.ended.done():
            self.cancelled = True
            self._break_off(reason)

    def _submit(self, choice: Choice, dp_rank: int | None = None) -> None:
        choice.abort = self._engine.submit(self.plan.request(choice.output.index, dp_rank), choice)

    def _break_off(self, reason: str) -> None:
        self.metrics.aborts[reason] += 1
        try:
            for choice in self._choices:
                if not choice.ended:
                    choice.break_off()
        finally:
            self._end(reason)

    def _end(self, outcome: str) -> None:
        usage, metrics = self.usage, self.metrics
        for choice in self._choices:
            usage.output_tokens += sum(choice.token_counts.values())
            usage.reasoning_tokens += choice.token_counts["reasoning"]
            metrics.output_tokens.update(choice.token_counts)
            metrics.repairs.update(choice.parser.repairs)
            metrics.tool_calls += len(choice.output.calls)
        metrics.first_token.fold()
        metrics.token_gap.fold()
        metrics.prompt_tokens += usage.prompt_tokens
        metrics.cached_tokens += usage.cached_tokens
        self.plan.caller.log_fields.update(
            outcome=outcome,
            prompt_tokens=usage.prompt_tokens,
            cached_tokens=usage.cached_tokens,
            output_tokens=usage.output_tokens,
        )
        self._choices = []  # They refer back to this, and a cycle would keep the prompt until a full collection.
        self.ended.set_result(None)
