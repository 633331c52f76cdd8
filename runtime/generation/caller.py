from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic

from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from runtime.errors import ApiError
from runtime.generation.choices.output import Usage
from runtime.sessions.lineage import SessionStep
from runtime.telemetry.spans import Span
from runtime.tenants.tenant import Tenant


@dataclass(slots=True)
class Caller:
    """Who asked, for which model, and what the request's log line says."""

    tenant: Tenant = field(default_factory=Tenant)
    traceparent: str | None = None
    has_left: Callable[[], bool] = lambda: False
    """Worker threads call it too."""
    request_bytes: int = 0
    """The body, and all that has been read from the store for it."""
    arrived: float = field(default_factory=monotonic)
    log_fields: Json = field(default_factory=dict)
    model_name: str = ""
    """What the reply calls the model."""
    adapter: str | list[str | None] | None = None
    """A LoRA adapter's name, or one for each prompt."""
    priority: int | None = None
    request_id: str = ""
    named_session: str | None = None
    """From the client's session header."""
    last_step: SessionStep | None = None
    """That of the request's latest generation."""
    span: Span | None = None
    """The request's, if spans are exported."""

    @property
    def owner(self) -> str:
        return self.tenant.owner

    def adapters_for(self, prompt_count: int) -> list[str | None]:
        if not isinstance(self.adapter, list):
            return [self.adapter] * prompt_count
        if len(self.adapter) != prompt_count:
            raise InvalidRequestError(
                f"lora_path: a list needs an entry for each of {prompt_count} prompts", "lora_path"
            )
        return [adapter or None for adapter in self.adapter]

    def log_refusal(self, error: ApiError) -> None:
        """The message may quote the request, and so may the rest of a nested field's name. Neither is logged."""
        self.log_fields["error"] = error.code
        if error.param:
            self.log_fields["param"] = error.param.partition(".")[0]

    def log_outcome(self, outcome: str, usage: Usage) -> None:
        """The log line has the last generation's outcome, and the tokens of them all."""
        self.log_fields["outcome"] = outcome
        for name in "prompt_tokens", "cached_tokens", "output_tokens":
            self.log_fields[name] = self.log_fields.get(name, 0) + getattr(usage, name)
