"""The fields with which Chat and plain completions ask for a reply's exact tokens."""

from collections.abc import Iterator

from parsers.conversation import Json
from parsers.tokens.vocabulary import Vocabulary
from runtime.api.body import Shape
from runtime.api.details import finite
from runtime.api.fields import TopLogprobs
from runtime.engine.base import Logprob
from runtime.generation.choices.exact import ExactTokens


class ExactFields(Shape):
    return_token_ids: bool | None = None
    """Adds the ids that the engine read and drew. `logprobs` then has an entry for each id that it drew."""
    prompt_logprobs: TopLogprobs | None = None
    """Adds the logprob of each token of the prompt, with this many alternatives. The prompt is prefilled in full."""


def prompt_logprob_entries(prompt: ExactTokens, vocabulary: Vocabulary) -> Iterator[Json | None]:
    """In vLLM's shape, since SGLang has none outside its native API. An entry maps ids to what is known of them."""
    yield None
    for row in prompt.logprobs:
        yield _by_token_id(row, vocabulary)


def _by_token_id(row: Logprob, vocabulary: Vocabulary) -> Json:
    def described(token: int, logprob: float, rank: int | None) -> Json:
        return {"logprob": finite(logprob), "rank": rank, "decoded_token": vocabulary.decode([token])}

    entry = {str(row.token): described(row.token, row.logprob, None)}  # The engine ranks only the alternatives.
    for rank, (token, logprob) in enumerate(zip(row.top_tokens, row.top_logprobs, strict=True), 1):
        entry[str(token)] = described(token, logprob, rank)
    return entry
