"""What a request asks of the engine, with everything that can be refused already checked."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from parsers.call_ids import Stamp
from parsers.conversation import Conversation
from parsers.format import Parser
from runtime.engine.base import EngineRequest
from runtime.engine.parameters import SamplingParameters
from runtime.generation.caller import Caller
from runtime.generation.second_try import SecondTry
from runtime.sessions.lineage import ReplyMarks

# Large and odd, so that the choices of requests with neighbouring seeds don't share any.
_SEED_STRIDE = 0x9E3779B97F4A7C15


@dataclass(slots=True)
class Sampling:
    """What a request says about how its replies are drawn."""

    parameters: SamplingParameters = field(default_factory=SamplingParameters)
    stops: Sequence[str] = ()
    top_logprobs: int | None = None
    choices: int = 1
    cache_salt: str | None = None
    is_streamed: bool = False
    is_exact: bool = False
    """Whether each output keeps its exact tokens. Its logprobs are then with those, and not with its items."""
    prompt_logprobs: int | None = None
    """How many alternatives to give for each of the prompt's tokens. Like `only_scores`, it needs `is_exact`."""
    only_scores: bool = False
    """Drops the one token that the engine has to draw after a prompt."""

    @property
    def holds_logprobs(self) -> bool:
        """Whether the reply keeps its logprobs to the end."""
        return self.top_logprobs is not None and not self.is_streamed


@dataclass(slots=True)
class Truncation:
    """Asks for old messages to be dropped, until there is room for this much output."""

    max_tokens: int | None


@dataclass(slots=True)
class Plan:
    caller: Caller
    prompts: Sequence[EngineRequest]
    sampling: Sampling
    parsers: Sequence[Parser]
    """One for each choice of each prompt."""
    one_call_only: bool = False
    stamp: Stamp | None = None
    """For the ids of its calls."""
    history_tokens: int | None = None
    """How much of the prompt comes before the request's newest input. None for a bare prompt."""
    reply_marks: ReplyMarks | None = None
    """None for a bare prompt."""
    conversation_to_extend: Conversation | None = None
    """Set if its next turn is to be prefilled ahead."""
    second_try: SecondTry | None = None
    parser_wrappers: list[Callable[[Parser], Parser]] = field(default_factory=list)

    def wrap_parsers(self, wrap: Callable[[Parser], Parser]) -> None:
        """The parser of a second try is wrapped too."""
        self.parser_wrappers.append(wrap)
        self.parsers = [wrap(parser) for parser in self.parsers]

    @property
    def stops(self) -> Sequence[str]:
        return self.sampling.stops

    @property
    def wants_logprobs(self) -> bool:
        return self.sampling.top_logprobs is not None

    @property
    def items_have_logprobs(self) -> bool:
        return self.wants_logprobs and not self.sampling.is_exact

    def request(self, index: int, dp_rank: int | None = None) -> EngineRequest:
        """Choices are numbered prompt by prompt. Each has a seed of its own, or they would all be alike."""
        prompt, repeat = divmod(index, self.sampling.choices)
        request = dataclasses.replace(self.prompts[prompt], dp_rank=dp_rank)
        if repeat:  # The first choice has scored the prompt for all.
            request.scores_prompt = False
        if request.parameters.seed is not None:
            seed = (request.parameters.seed + repeat * _SEED_STRIDE) % 2**63
            request.parameters = dataclasses.replace(request.parameters, seed=seed)
        return request
