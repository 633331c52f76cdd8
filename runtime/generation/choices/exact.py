"""A choice's tokens as the engine read and drew them, control tokens included, for training and evaluation."""

from dataclasses import dataclass, field

from parsers.tokens.vocabulary import TokenIds, token_ids
from runtime.generation.choices.logprobs import LogprobTable


@dataclass(slots=True)
class ExactTokens:
    ids: TokenIds = field(default_factory=token_ids)
    logprobs: LogprobTable = field(default_factory=LogprobTable)
    """Empty unless the request asks for them. A prompt's first token has none, since nothing comes before it."""
