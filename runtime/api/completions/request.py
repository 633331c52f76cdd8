"""A plain completion's request, which has a prompt and no chat framing."""

from typing import Annotated, Any

from pydantic import Field, StrictInt

from parsers.errors import InvalidRequestError
from parsers.tokens.vocabulary import Vocabulary
from runtime.api.answer_fields import AnswerFields
from runtime.api.chunks import StreamOptions
from runtime.api.fields import ChoiceCount, Refused, SamplingFields, TokenLimit, TopLogprobs
from runtime.api.unsupported import refuse_if_false, unsupported
from runtime.generation.plan import Sampling
from runtime.limits import MAX_CHOICES

_Tokens = Annotated[list[StrictInt], Field(min_length=1)]
_OPENAI_DEFAULT_MAX_TOKENS = 16


class CompletionRequest(SamplingFields, AnswerFields):
    prompt: str | _Tokens | Annotated[list[str | _Tokens], Field(min_length=1)]
    """A string, token ids, or a list of either. A string never spells control tokens. Choices go prompt by prompt."""
    add_special_tokens: bool | None = None
    """False leaves out the tokenizer's leading tokens, such as BOS, which a string otherwise gets."""
    max_tokens: TokenLimit | None = _OPENAI_DEFAULT_MAX_TOKENS
    """Null is the rest of the context."""
    n: ChoiceCount | None = None
    logprobs: TopLogprobs | None = None
    """How many alternatives to give for each token. `text_offset` counts from the start of the completion."""
    echo: bool | None = None
    """Puts the prompt before the text. It is refused together with `logprobs`."""
    stream_options: StreamOptions | None = None
    best_of: int | None = None
    """Refused unless it equals `n`."""
    suffix: Refused = None

    @property
    def prompts(self) -> list[Any]:
        is_one_prompt = isinstance(self.prompt, str) or isinstance(self.prompt[0], int)
        return [self.prompt] if is_one_prompt else list(self.prompt)

    def texts(self, vocabulary: Vocabulary) -> list[str]:
        return [prompt if isinstance(prompt, str) else vocabulary.decode(prompt) for prompt in self.prompts]

    def to_sampling(self) -> Sampling:
        self.refuse("suffix")
        refuse_if_false(self.unknown_fields, ["skip_special_tokens"])
        if self.unknown_fields.get("thinking_token_budget") not in (None, -1):
            raise unsupported("thinking_token_budget")
        if self.best_of not in (None, self.n or 1):
            raise unsupported("best_of", "a value other than n")
        if self.echo and self.logprobs is not None:
            raise unsupported("echo", "echoing the prompt with its logprobs")
        if len(self.prompts) * (self.n or 1) > MAX_CHOICES:
            raise InvalidRequestError(f"the prompts times n may be at most {MAX_CHOICES}", "prompt")
        return self.sampling(self.max_tokens, self.logprobs, self.n)
