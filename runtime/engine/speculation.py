"""What an engine can't do while it speculates, by its `/server_info`."""

from parsers.conversation import Json
from runtime.errors import StartupError

_MISCOUNTED = "min_p", "frequency_penalty", "presence_penalty", "repetition_penalty", "min_tokens"
_MENDED_ALGORITHMS = "EAGLE", "EAGLE3", "NEXTN", "FROZEN_KV_MTP", "STANDALONE", "NGRAM"
"""Those that sample through the function that `internals.verification` wraps."""
_BACKENDS_WITH_CHAINS_ONLY = "fa3", "fa4", "trtllm_mha"


def unsupported_fields(info: Json, is_embedded: bool) -> dict[str, str]:
    """The sampling parameters that would not hold, each with the reason."""
    algorithm = info.get("speculative_algorithm")
    if not algorithm or (is_embedded and algorithm in _MENDED_ALGORITHMS):
        return {}
    engine = "SGLang" if is_embedded else "an attached SGLang"
    return dict.fromkeys(_MISCOUNTED, f"{engine} does not keep to it under --speculative-algorithm {algorithm}")


def check_drafts_are_verified(info: Json) -> None:
    """For an attached engine. `internals.ngram` explains the fault, and mends it in the embedded one."""
    if info.get("speculative_algorithm") != "NGRAM" or info.get("speculative_ngram_max_bfs_breadth") != 1:
        return
    phase = info.get("speculative_attention_mode") or "prefill"
    backend = info.get(f"{phase}_attention_backend") or info.get("attention_backend")
    if backend in _BACKENDS_WITH_CHAINS_ONLY:
        raise StartupError(
            f"the engine runs NGRAM with --speculative-ngram-max-bfs-breadth 1 on {backend}, which gives wrong output. "
            "Raise that breadth, choose another --attention-backend, or use the embedded engine"
        )
