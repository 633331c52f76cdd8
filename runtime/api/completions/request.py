"""A plain completion's request, which has a prompt and no chat framing."""

from typing import Annotated, Any

from pydantic import Field, StrictInt

from parsers.errors import InvalidRequestError
from parsers.tokens.vocabulary import Vocabulary
from runtime.api.answer_fields import AnswerFields
from runtime.api.chunks import StreamOptions
from runtime.api.exact_fields import ExactFields
from runtime.api.fields import ChoiceCount, Refused, SamplingFields, TopLogprobs
from runtime.api.unsupported import refuse_if_false, unsupported
from runtime.generation.plan import Sampling
from runtime.limits import MAX_CHOICES

_Tokens = Annotated[list[StrictInt], Field(min_length=1)]
_OPENAI_DEFAULT_MAX_TOKENS = 16


class CompletionRequest(SamplingFields, AnswerFields, ExactFields):
    prompt: str | _Tokens | Annotated[list[str | _Tokens], Field(min_length=1)]
    """A string, token ids, or a list of either. Where a string spells a control token, that token is meant."""
    add_special_tokens: bool | None = None
    """False leaves out the tokenizer's leading tokens, such as BOS, which a string otherwise gets."""
    max_tokens: Annotated[int, Field(ge=0)] | None = _OPENAI_DEFAULT_MAX_TOKENS
    """Null is the rest of the context. 0 needs `echo` or `prompt_logprobs`, and only scores the prompt."""
    n: ChoiceCount | None = None
    """Choices are numbered prompt by prompt."""
    logprobs: TopLogprobs | None = None
    """How many alternatives to give for each token. `text_offset` counts from the start of the choice's `text`."""
    echo: bool | None = None
    """Puts the prompt before the text. `logprobs` then has an entry for every token, the prompt's too."""
    stream_options: StreamOptions | None = None
    best_of: int | None = None
    """Refused unless it equals `n`."""
    suffix: Refused = None

    @property
    def prompts(self) -> list[Any]:
        is_one_prompt = isinstance(self.prompt, str) or isinstance(self.prompt[0], int)
        return [self.prompt] if is_one_prompt else list(self.prompt)

    @property
    def echoes_logprobs(self) -> bool:
        return bool(self.echo) and self.logprobs is not None

    def texts(self, vocabulary: Vocabulary) -> list[str]:
        return [prompt if isinstance(prompt, str) else vocabulary.decode(prompt) for prompt in self.prompts]

    def to_sampling(self) -> Sampling:
        self.refuse("suffix")
        refuse_if_false(self.unknown_fields, ["skip_special_tokens"])
        if self.unknown_fields.get("thinking_token_budget") not in (None, -1):
            raise unsupported("thinking_token_budget")
        if self.best_of not in (None, self.n or 1):
            raise unsupported("best_of", "a value other than n")
        if self.max_tokens == 0 and not self.echo and self.prompt_logprobs is None:
            raise InvalidRequestError("max_tokens: 0 asks for nothing, without echo or prompt_logprobs", "max_tokens")
        if len(self.prompts) * (self.n or 1) > MAX_CHOICES:
            raise InvalidRequestError(f"the prompts times n may be at most {MAX_CHOICES}", "prompt")
        only_scores = self.max_tokens == 0
        sampling = self.sampling(1 if only_scores else self.max_tokens, self.logprobs, self.n)
        sampling.only_scores = only_scores
        sampling.prompt_logprobs = self._prompt_alternatives()
        sampling.is_exact = bool(self.return_token_ids) or only_scores or sampling.prompt_logprobs is not None
        return sampling

    def _prompt_alternatives(self) -> int | None:
        if not self.echoes_logprobs:
            return self.prompt_logprobs
        if self.prompt_logprobs not in (None, self.logprobs):
            raise unsupported("prompt_logprobs", "with echo, a value other than that of logprobs")
        return self.logprobs
