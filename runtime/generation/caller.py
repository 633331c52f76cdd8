from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic

from parsers.conversation import Json
from runtime.generation.output import Usage


@dataclass(slots=True)
class Caller:
    """Who asked, and what the request's log line says."""

    owner: str = ""
    """A digest of the API key. Stored state is visible only under the same one."""
    traceparent: str | None = None
    has_left: Callable[[], bool] = lambda: False
    """Worker threads call it too."""
    request_bytes: int = 0
    """The body, and all that has been read from the store for it."""
    arrived: float = field(default_factory=monotonic)
    log_fields: Json = field(default_factory=dict)

    def log_outcome(self, outcome: str, usage: Usage) -> None:
        """The log line has the last generation's outcome, and the tokens of them all."""
        self.log_fields["outcome"] = outcome
        for name in "prompt_tokens", "cached_tokens", "output_tokens":
            self.log_fields[name] = self.log_fields.get(name, 0) + getattr(usage, name)
