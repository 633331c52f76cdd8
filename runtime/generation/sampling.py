"""Settles a request's sampling parameters, from its own fields, the defaults, and what the engine can do."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from parsers.errors import InvalidRequestError
from parsers.format import Format
from runtime.engine.base import EngineRequest
from runtime.engine.parameters import SamplingParameters
from runtime.generation.plan import Sampling
from runtime.limits import MAX_HELD_LOGPROBS, MAX_STREAMED_PROMPT_LOGPROBS
from runtime.settings import Settings
from runtime.telemetry.logs import notice_once

_MODEL_DEFAULTS = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")


def sampling_defaults(model_format: Format, settings: Settings) -> SamplingParameters:
    """The operator's choices, and under them the model's."""
    configured = model_format.files.generation_config if settings.sampling_defaults == "model" else {}
    of_the_model = SamplingParameters(**{name: configured.get(name) for name in _MODEL_DEFAULTS})
    return SamplingParameters.from_sglang(settings.preferred_sampling_params).with_defaults(of_the_model)


def within_room(parameters: SamplingParameters, sampling: Sampling, room: int, prompt_count: int) -> SamplingParameters:
    """Cuts the token limits to the `room` that the prompt leaves. Agents ask for more without knowing it."""
    max_tokens = min(parameters.max_tokens, room) if parameters.max_tokens else None
    if sampling.holds_logprobs:
        logprobs_per_position = prompt_count * sampling.choices * (1 + (sampling.top_logprobs or 0))
        max_tokens = min(max_tokens or room, MAX_HELD_LOGPROBS // logprobs_per_position)
    min_tokens = min(parameters.min_tokens, max_tokens or room) if parameters.min_tokens else None
    return replace(parameters, max_tokens=max_tokens, min_tokens=min_tokens)


def check_scoring(requests: Sequence[EngineRequest], sampling: Sampling, has_images: bool) -> None:
    if sampling.prompt_logprobs is None:
        return
    if has_images:  # The engine expands each image's placeholder, so its rows would not match the prompt's ids.
        message = "prompt_logprobs: a prompt with images can't be scored"
        raise InvalidRequestError(message, "prompt_logprobs", "unsupported_parameter")
    count = sum(len(request.prompt) for request in requests) * sampling.choices * (1 + sampling.prompt_logprobs)
    # A stream has a prompt's logprobs in one chunk, and other streams wait while that is written.
    most = MAX_STREAMED_PROMPT_LOGPROBS if sampling.is_streamed else MAX_HELD_LOGPROBS
    if count > most:
        kind = "a stream" if sampling.is_streamed else "a reply"
        message = f"the prompts would have {count} logprobs with their alternatives, and {kind} may have {most}"
        raise InvalidRequestError(message, "prompt_logprobs")


def with_grammar(parameters: SamplingParameters, grammar: str) -> SamplingParameters:
    if parameters.min_tokens:  # A finished grammar allows only the stop tokens, which would leave nothing to draw.
        message = "min_tokens: it can't be combined with a grammar, which this request needs"
        raise InvalidRequestError(message, "min_tokens", "unsupported_parameter")
    return replace(parameters, grammar=grammar)


def without_unsupported(
    parameters: SamplingParameters, sampling: Sampling, reasons: Mapping[str, str]
) -> SamplingParameters:
    """A request that asks for such a field itself is refused, unless it changes nothing. A default is left out."""
    for name, reason in reasons.items():
        if parameters.is_changed_by(name):
            if getattr(sampling.parameters, name) is not None:
                raise InvalidRequestError(f"{name}: {reason}", name, "unsupported_parameter")
            notice_once(f"The default {name} is left out: {reason}")
        parameters = replace(parameters, **{name: None})
    return parameters


def check_token_ids(tokens: Collection[int], model_format: Format, param: str) -> None:
    size = model_format.vocabulary.size
    if tokens and not 0 <= min(tokens) <= max(tokens) < size:
        raise InvalidRequestError(f"{param} has a token id outside this model's 0 to {size - 1}", param)


def check_stop_tokens(tokens: Collection[int], model_format: Format) -> None:
    """A tokenizer may have more tokens than the model can write, and SGLang indexes its logits with these unchecked."""
    check_token_ids(tokens, model_format, "stop_token_ids")
    config = model_format.files.config
    size = config.get("text_config", config).get("vocab_size")
    if tokens and size and max(tokens) >= size:
        raise InvalidRequestError(f"stop_token_ids: the model never writes the token {max(tokens)}", "stop_token_ids")
