"""Fields of SGLang's and vLLM's servers that would change the reply, and that Descant can't honour.

Ignoring one would silently give their clients another kind of answer, so each is refused unless it is switched off.
Fields that only steer those servers' scheduling, such as `session_id`, are ignored like any unknown one.
"""

from collections.abc import Iterable

from parsers.conversation import Json
from parsers.errors import InvalidRequestError

_OFF_WHEN_EMPTY = (
    # Sampling and stopping.
    *("stop_regex", "no_stop_trim", "include_stop_str_in_output", "allowed_token_ids", "bad_words"),
    *("use_beam_search", "repetition_detection", "watermark", "watermarking"),
    *("custom_logit_processor", "custom_params", "logits_processors", "vllm_xargs"),
    # Grammars.
    *("ebnf", "structural_tag", "guided_whitespace_pattern"),
    # The model and its prompt.
    *("chat_template", "task", "input_ids", "prompt_embeds", "truncate_prompt_tokens"),
    *("session_params", "previous_input_messages", "kv_transfer_params", "ec_transfer_params"),
    *("images_config", "video_config", "mm_processor_kwargs", "media_io_kwargs", "use_audio_in_video"),
    *("min_dynamic_patch", "max_dynamic_patch"),
    # More in the reply.
    *("logprob_token_ids", "return_tokens_as_token_ids", "return_flat_raw_output_top_logprobs"),
    *("return_prompt_text", "enable_response_messages", "return_meta_info", "return_sampling_mask"),
    *("return_hidden_states", "return_routed_experts", "return_cached_tokens_details", "return_spec_tokens_details"),
    # These are unknown only to the APIs that don't serve them.
    *("return_token_ids", "return_prompt_token_ids", "return_input_ids_in_sglext", "return_output_ids_in_sglext"),
)


def unsupported(param: str, what: str | None = None) -> InvalidRequestError:
    return InvalidRequestError(f"{param}: {what or 'this field'} is not supported", param, "unsupported_parameter")


def refuse_foreign_fields(unknown_fields: Json) -> None:
    refuse_if_set(unknown_fields, _OFF_WHEN_EMPTY)
    if unknown_fields.get("prompt_logprobs") is not None:  # Even 0 asks for those of the prompt's own tokens.
        raise unsupported("prompt_logprobs")


def refuse_if_set(fields: Json, names: Iterable[str]) -> None:
    for name in names:
        if fields.get(name):
            raise unsupported(name)


def refuse_if_false(fields: Json, names: Iterable[str]) -> None:
    """For switches that are on by default."""
    for name in names:
        if fields.get(name) is False:
            raise unsupported(name, "false")
