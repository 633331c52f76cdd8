from typing import Annotated, Any

from pydantic import Field, StrictInt

from parsers.errors import InvalidRequestError
from parsers.tokens.vocabulary import Vocabulary
from runtime.api.chunks import StreamOptions
from runtime.api.fields import ChoiceCount, Refused, SamplingFields, TokenLimit, TopLogprobs, unsupported
from runtime.generation.plan import Sampling
from runtime.limits import MAX_CHOICES

_Tokens = Annotated[list[StrictInt], Field(min_length=1)]
_OPENAI_DEFAULT_MAX_TOKENS = 16


class CompletionRequest(SamplingFields):
    prompt: str | _Tokens | Annotated[list[str | _Tokens], Field(min_length=1)]
    max_tokens: TokenLimit | None = _OPENAI_DEFAULT_MAX_TOKENS
    n: ChoiceCount | None = None
    logprobs: TopLogprobs | None = None
    echo: bool | None = None
    stream_options: StreamOptions | None = None
    best_of: int | None = None
    suffix: Refused = None
    response_format: Refused = None
    json_schema: Refused = None

    @property
    def prompts(self) -> list[Any]:
        return [self.prompt] if isinstance(self.prompt, str) or isinstance(self.prompt[0], int) else self.prompt

    def texts(self, vocabulary: Vocabulary) -> list[str]:
        return [prompt if isinstance(prompt, str) else vocabulary.decode(prompt) for prompt in self.prompts]

    def to_sampling(self) -> Sampling:
        self.refuse("suffix", "response_format", "json_schema")
        if self.best_of not in (None, self.n or 1):
            raise unsupported("best_of", "a value other than n")
        if self.echo and self.logprobs is not None:
            raise unsupported("echo", "echoing the prompt with its logprobs")
        if len(self.prompts) * (self.n or 1) > MAX_CHOICES:
            raise InvalidRequestError(f"the prompts times n may be at most {MAX_CHOICES}", "prompt")
        return self.sampling(self.max_tokens, self.logprobs, self.n)
