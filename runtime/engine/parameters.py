"""How the engine is to draw tokens, and SGLang's spelling of that."""

import dataclasses
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from parsers.conversation import Json

_SGLANG_NAMES = {
    "max_tokens": "max_new_tokens",
    "min_tokens": "min_new_tokens",
    "seed": "sampling_seed",
    "stop_tokens": "stop_token_ids",
    "grammar": "ebnf",
}
_LEAST_TOP_P = 1e-6

PREFERABLE = (
    *("temperature", "top_p", "top_k", "min_p", "max_new_tokens", "ignore_eos"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty"),
)
"""What `--preferred-sampling-params` can set. It is SGLang's flag, so it takes SGLang's names."""


@dataclass(frozen=True, slots=True)
class SamplingParameters:
    """A field that is None is not set."""

    temperature: float | None = None
    top_p: float | None = None
    """0 takes the likeliest token, as at OpenAI."""
    top_k: int | None = None
    """0 and -1 switch it off."""
    min_p: float | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    repetition_penalty: float | None = None
    logit_bias: Mapping[int, float] | None = None
    seed: int | None = None
    max_tokens: int | None = None
    """Without it, the output may fill the context."""
    min_tokens: int | None = None
    stop_tokens: Sequence[int] | None = None
    """These end the output, as well as those in the model's config."""
    ignore_eos: bool | None = None
    grammar: str | None = None
    """In the syntax of the engine's grammar back end."""

    @classmethod
    def from_sglang(cls, fields: Json) -> "SamplingParameters":
        own_names = {theirs: ours for ours, theirs in _SGLANG_NAMES.items()}
        return cls(**{own_names.get(name, name): value for name, value in fields.items()})

    @property
    def is_greedy(self) -> bool:
        return self.temperature == 0 or self.top_k == 1 or self._has_no_nucleus

    def is_changed_by(self, name: str) -> bool:
        """Whether that penalty, `min_p` or `min_tokens` can alter what is drawn."""
        if name == "min_p" and self.is_greedy:
            return False
        return getattr(self, name) not in (None, 1 if name == "repetition_penalty" else 0)

    def with_defaults(self, defaults: "SamplingParameters") -> "SamplingParameters":
        pairs = zip(_values_of(self), _values_of(defaults), strict=True)
        return SamplingParameters(*[default if own is None else own for own, default in pairs])

    def for_sglang(self) -> Json:
        fields = {_SGLANG_NAMES.get(name, name): value for name, value in self._set_fields().items()}
        fields["max_new_tokens"] = self.max_tokens  # Left out, it would be 128.
        if self.logit_bias:
            fields["logit_bias"] = {str(token): bias for token, bias in self.logit_bias.items()}
        if self.top_k == 0:
            fields["top_k"] = -1
        if self._has_no_nucleus:  # SGLang refuses a top_p of 0.
            fields |= {"top_p": 1.0, "top_k": 1}
        return fields

    @property
    def _has_no_nucleus(self) -> bool:
        return self.top_p is not None and self.top_p < _LEAST_TOP_P

    def _set_fields(self) -> Json:
        return {name: value for name, value in zip(_NAMES, _values_of(self), strict=True) if value is not None}


_NAMES = [field.name for field in dataclasses.fields(SamplingParameters)]
_values_of = operator.attrgetter(*_NAMES)
