import asyncio
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from parsers.conversation import Json
from parsers.tokens.vocabulary import TokenIds
from runtime.engine.parameters import SamplingParameters
from runtime.engine.salts import engine_salt
from runtime.engine.scheduling import Scheduling
from runtime.errors import ApiError
from runtime.telemetry.logs import log

Abort = Callable[[], object]

_OVERFLOW = re.compile(r"model's (maximum )?context length|exceeds the maximum allowed length|prompt is too long")
"""SGLang's ways to say that a prompt doesn't fit."""
_NO_ADAPTER = re.compile(r"LoRA is not enabled|LoRA adapter that has never been loaded|LoRA adapters are not loaded")
_WEIGHTS_FIELDS = "weight_version", "load_format", "disaggregation_mode"
HEALTH_SECONDS = 20
"""How long SGLang's own health check waits."""


@dataclass(slots=True)
class EngineRequest:
    """One sample."""

    prompt: TokenIds
    parameters: SamplingParameters
    top_logprobs: int | None = None
    """None asks for no logprobs at all."""
    scores_prompt: bool = False
    """Whether the prompt's tokens get logprobs too. None of them can then come from the cache."""
    images: Sequence[str] = ()
    """As `data:` URLs, so that the engine never fetches anything."""
    text: str | None = None
    """A prompt that has images, decoded. Given ids alone, an attached SGLang leaves out the tokens round an image."""
    cache_salt: str | None = None
    """The client's own."""
    cache_owner: str = ""
    """Whose part of the cache this request uses. It is empty for the part that everyone shares."""
    traceparent: str | None = None
    dp_rank: int | None = None
    adapter: str | None = None
    priority: int | None = None
    grammar_is_implied: bool = False
    """Whether nobody asked for its grammar, so that it can do without."""
    eos_tokens: Collection[int] = ()
    """The model's. With one of these the engine ends a grammar."""

    @property
    def cache_scope(self) -> str:
        """The engine shares a cached prefix only among requests that have the same."""
        return repr((self.cache_owner, self.cache_salt or None, self.adapter))

    def generate_fields(self, rid: str, needs_seed: bool) -> Json:
        """SGLang's `/generate` body, which is also its in-process request, less the prompt.

        An engine that reads seeds `needs_seed`, or it would give every request without one the same.
        """
        parameters = self.parameters
        if needs_seed and parameters.seed is None:
            parameters = replace(parameters, seed=secrets.randbits(62))
        fields: Json = {"rid": rid, "sampling_params": parameters.for_sglang(), "stream": True}
        if self.top_logprobs is not None:
            fields |= {"return_logprob": True, "top_logprobs_num": self.top_logprobs}
        if self.scores_prompt:
            fields["logprob_start_len"] = 0
        optional = {
            "image_data": list(self.images) or None,
            "cache_salt": engine_salt(self.cache_owner, self.cache_salt),
            "routed_dp_rank": self.dp_rank,
            "lora_path": self.adapter,
            "priority": self.priority,
        }
        return fields | {name: value for name, value in optional.items() if value is not None}


class Logprob(NamedTuple):
    token: int
    logprob: float
    top_tokens: Sequence[int]
    top_logprobs: Sequence[float]


class Prefill(NamedTuple):
    prompt_tokens: int
    cached_tokens: int
    logprobs: list[Logprob] | None = None
    """From the prompt's second token on, if the request `scores_prompt`."""
    host_tokens: int = 0
    """Of the cached tokens, those that were loaded from the host tier."""
    queue_seconds: float = 0
    """In the engine's own queue. An attached engine says so only with --enable-metrics."""


class Receiver(Protocol):
    """Called on the event loop as output arrives, until the end or an abort. A failure is answered with an abort."""

    def on_prefill(self, prefill: Prefill) -> None:
        """Called once, just before the first tokens."""

    def on_tokens(self, tokens: Sequence[int], logprobs: Sequence[Logprob] | None = None) -> None: ...

    def flush(self) -> None:
        """Sends on what `on_tokens` has gathered. It does no harm after the end."""

    def on_finish(self, cut_off: bool) -> None: ...

    def on_failure(self, error: ApiError) -> None: ...


class Engine(ABC):
    ready = False
    """Whether it takes requests now."""
    healthy = True
    """False when only a restart of this process would help."""
    max_tokens = 0
    """The most that a prompt and its output may hold together. Known once ready."""
    dp_ranks = 1
    """How many data-parallel ranks a request can choose from."""
    scheduling = Scheduling()
    """Known once ready."""
    honours_seed = False
    unsupported_fields: Mapping[str, str] = {}
    """Why this engine can't take a field of `SamplingParameters`, by the field's name."""
    grammar_backend = "llguidance"
    guards_grammars = True
    """Whether its llguidance has Descant's limits, and says so when a matcher gives up."""

    def __init__(self) -> None:
        self._health_check: asyncio.Task[bool] | None = None

    @abstractmethod
    async def run(self) -> None:
        """Brings the engine up and watches it, until cancelled. It raises when the engine is lost for good."""

    @abstractmethod
    def submit(self, request: EngineRequest, receiver: Receiver) -> Abort: ...

    @abstractmethod
    async def list_adapters(self) -> Mapping[str, str]:
        """The path of each LoRA adapter, by its name. An engine that can't be asked has none."""

    @abstractmethod
    async def describe(self) -> Json:
        """SGLang's `/server_info`, without secrets."""

    async def describe_weights(self) -> Json:
        """The fields of SGLang's `/model_info` that only the engine knows."""
        return weights_fields(await self.describe())

    @abstractmethod
    async def flush_cache(self, wait_seconds: float) -> None:
        """Raises unless the engine is idle within that time."""

    async def generates(self) -> bool:
        """Anyone may ask, so those who ask together share one check, and none starts while one is stuck."""
        if self._health_check is None or self._health_check.done():
            self._health_check = asyncio.create_task(self._check_health())
        check = self._health_check
        await asyncio.wait([check], timeout=HEALTH_SECONDS)
        return check.done() and check.result()

    @abstractmethod
    async def _check_health(self) -> bool: ...

    async def close(self) -> None:  # noqa: B027
        """Releases what it holds."""

    async def metrics(self) -> bytes:
        """The engine's own metrics in Prometheus's text format, where they live in this process tree."""
        return b""


def weights_fields(info: Json) -> Json:
    return {name: info.get(name) for name in _WEIGHTS_FIELDS}


def not_flushed(reason: str) -> ApiError:
    reason = reason.strip() or "requests are running or waiting"
    return ApiError(400, "cache_not_flushed", f"the engine did not flush its cache: {reason}")


def engine_error(message: object, status: object = None) -> ApiError:
    if status == 400 and _OVERFLOW.search(str(message)):  # Only the engine knows how many tokens an image takes.
        return ApiError(400, "context_length_exceeded", f"the engine refused the request: {message}")
    if status == 400 and _NO_ADAPTER.search(str(message)):
        return ApiError(404, "model_not_found", f"the engine has no such adapter: {message}", "model")
    if status == 400:
        return ApiError(400, "engine_refused", f"the engine refused the request: {message}")
    if status in (429, 503):
        return ApiError(503, "engine_unavailable", f"the engine is unavailable: {message}")
    return ApiError(502, "engine_failed", f"the engine failed: {message}")


def abort_error(finish_reason: Json | None) -> ApiError | None:
    """SGLang reports its refusals and failures as the finish reason `abort`."""
    if finish_reason is None or finish_reason["type"] != "abort":
        return None
    return engine_error(finish_reason.get("message") or "aborted", finish_reason.get("status_code"))


def report_fault(receiver: Receiver) -> None:
    """For an unexpected exception around one request, which must end that request and no other."""
    log.exception("A generation failed unexpectedly")
    receiver.on_failure(ApiError(500, "internal_error", "the server failed while generating"))
