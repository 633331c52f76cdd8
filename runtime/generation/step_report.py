"""What became of one prompt, for the request's log line, its spans and the recorded session."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import monotonic

from parsers.conversation import Json
from parsers.tokens.vocabulary import TokenIds, token_ids
from runtime.engine.base import EngineRequest, Logprob, Prefill, Receiver
from runtime.errors import ApiError
from runtime.generation.caller import Caller
from runtime.sessions.lineage import SessionStep
from runtime.sessions.placement import Miss
from runtime.sessions.prefixes import REPLY_OPENING_TOKENS


@dataclass(slots=True)
class DrawnTokens:
    choice: int
    lead_in: TokenIds | None
    """What a second try added to the prompt."""
    ids: TokenIds = field(default_factory=token_ids)


class StepReport:
    """A step goes through four stages: it is prepared, waits, is prefilled and decodes. It may end in any."""

    def __init__(
        self, caller: Caller, step: SessionStep, previous: SessionStep | None, operation: str, choices: int = 1
    ) -> None:
        self.caller = caller
        self.step = step
        self.previous = previous
        self.ready_at = monotonic()
        self.began_at = self.ready_at if caller.last_step else caller.arrived
        self.left_queue_at: float | None = None
        self.prefilled_at: float | None = None
        self.ended_at = self.ready_at
        self.prefill = Prefill(len(step.prompt), 0)
        self.miss: Json | None = None
        self.outcome = ""
        self.output_tokens = Counter[str]()
        """By channel."""
        self.repairs = Counter[str]()
        self.drawn: list[DrawnTokens] = []
        """Only if the session is recorded."""
        self.span = caller.span.child(operation, self.ready_at) if caller.span else None
        self._held_at: float | None = None
        self._operation = operation
        self._choices = choices
        self._finish_reasons: list[str] = []

    def note_sent(self, request: EngineRequest) -> None:
        """It also makes the engine's spans for the request children of the step's."""
        if self.span:
            request.traceparent = self.span.traceparent
        self.left_queue_at = self.left_queue_at or monotonic()
        if self._held_at:
            self.left_queue_at += monotonic() - self._held_at
            self._held_at = None

    def note_held(self) -> None:
        """After a slice of its prompt. The time until the next is sent counts as if it had waited before the first."""
        self._held_at = monotonic()

    def note_prefill(self, prefill: Prefill, miss: Miss | None) -> None:
        self.prefilled_at = monotonic()
        self.left_queue_at = min((self.left_queue_at or self.ready_at) + prefill.queue_seconds, self.prefilled_at)
        self.prefill = Prefill(prefill.prompt_tokens, prefill.cached_tokens)
        if miss:
            self.miss = {"cause": miss.cause, "tokens": miss.tokens, "parted_at": self._parted_at(miss)}

    def note_finish(self, reason: str) -> None:
        """Of one of its choices."""
        self._finish_reasons.append(reason)
        self.ended_at = monotonic()

    def end(self, outcome: str, error: ApiError | None) -> None:
        """These are the generation's. A step whose choices have all finished by then keeps its own outcome and time."""
        if unfinished := self._choices - len(self._finish_reasons):
            self._finish_reasons += [outcome] * unfinished
            self.ended_at = monotonic()
        else:
            error = None
        self.outcome = self._finish_reasons[-1]
        if self.span:
            if model := self._known_model():
                self.span.rename(f"{self._operation} {model}")
            self.span.child("wait", self.ready_at).end({}, at=self.left_queue_at or self.ended_at)
            self.span.end(self._span_attributes(), error.code if error else None, self.ended_at)

    def stage_times(self) -> Json:
        left_queue_at = self.left_queue_at or self.ended_at
        prefilled_at = self.prefilled_at or self.ended_at
        return {
            "prepare_ms": _milliseconds(self.ready_at - self.began_at),
            "queue_ms": _milliseconds(left_queue_at - self.ready_at),
            "prefill_ms": _milliseconds(prefilled_at - left_queue_at),
            "decode_ms": _milliseconds(self.ended_at - prefilled_at),
        }

    def keeping_tokens(self, receiver: Receiver, choice: int, prompt: TokenIds) -> Receiver:
        drawn = DrawnTokens(choice, prompt[len(self.step.prompt) :] or None)
        self.drawn.append(drawn)
        return _KeepingReceiver(receiver, drawn.ids)

    def _parted_at(self, miss: Miss) -> int | None:
        """None if there was no prompt before it, or if it repeats that one and missed for another reason."""
        if self.previous is None:
            return None
        shared = self.step.prompt.shared_with(self.previous.prompt)
        is_repeated = shared >= len(self.previous.prompt) - REPLY_OPENING_TOKENS
        return None if is_repeated and miss.cause != "history_changed" else shared

    def _known_model(self) -> str | None:
        """Until the engine has taken it, an adapter's name is any text that the client wrote."""
        return self.caller.model_name if self.prefilled_at or not self.caller.adapter else None

    def _span_attributes(self) -> Json:
        usage = {
            "gen_ai.usage.input_tokens": self.prefill.prompt_tokens,
            "gen_ai.usage.cache_read.input_tokens": self.prefill.cached_tokens,
            "gen_ai.usage.output_tokens": self.output_tokens.total(),
            "gen_ai.usage.reasoning.output_tokens": self.output_tokens["reasoning"],
        }
        return {
            "gen_ai.operation.name": self._operation,
            "gen_ai.provider.name": "descant",
            "gen_ai.conversation.id": self.step.strand.session,
            "gen_ai.request.model": self._known_model(),
            "gen_ai.response.id": self.caller.log_fields.get("response_id"),
            "gen_ai.response.finish_reasons": self._finish_reasons,
            "gen_ai.response.time_to_first_chunk": self.prefilled_at and self.prefilled_at - self.ready_at,
            **(usage if self.prefilled_at else {}),
            "descant.repairs": sorted(self.repairs) or None,
            **{f"descant.miss.{name}": value for name, value in (self.miss or {}).items()},
        }


def log_steps(reports: Sequence[StepReport]) -> None:
    """Adds one generation's steps, which ran side by side, to the log line. That shows the request's worst miss."""
    fields = reports[0].caller.log_fields
    waited = max(report.stage_times()["queue_ms"] for report in reports)
    fields["queue_ms"] = round(fields.get("queue_ms", 0) + waited, 1)
    for report in reports:
        if report.repairs:
            fields["repairs"] = report.repairs + Counter(fields.get("repairs"))
        if report.miss and report.miss["tokens"] > fields.get("miss", {}).get("tokens", 0):
            fields["miss"] = report.miss


class _KeepingReceiver:
    """Stands before a choice only while sessions are recorded, so other servers' tokens don't pass through here."""

    def __init__(self, receiver: Receiver, ids: TokenIds) -> None:
        self._receiver = receiver
        self._ids = ids

    def on_prefill(self, prefill: Prefill) -> None:
        self._receiver.on_prefill(prefill)

    def on_tokens(self, tokens: Sequence[int], logprobs: Sequence[Logprob] | None = None) -> None:
        self._ids.extend(tokens)
        self._receiver.on_tokens(tokens, logprobs)

    def flush(self) -> None:
        self._receiver.flush()

    def on_finish(self, cut_off: bool) -> None:
        self._receiver.on_finish(cut_off)

    def on_failure(self, error: ApiError) -> None:
        self._receiver.on_failure(error)


def _milliseconds(seconds: float) -> float:
    return round(seconds * 1000, 1)
