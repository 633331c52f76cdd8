"""The routes of SGLang's server that Descant leaves out, and what their 404 advises."""

import re

_ATTACH = (
    "To keep it, run SGLang's own server, call the route there, and put Descant in front of that server with "
    "--engine-url (attached mode: see docs/switching.md)"
)
_PATHS_BY_PURPOSE = {
    "SGLang's native API": r"/(generate|(open|close)_session|abort_request|parse_function_call|separate_reasoning)",
    "embeddings and scores": r"/(encode|classify|v1/(embeddings|classify|score|rerank|decisions|systemone))",
    "weight updates": r"/(\w*weight\w*|\w*remote_instance\w*|\w+_memory_occupation|(pause|continue)_generation)",
    "loading adapters at run time": r"/(v1/)?(un)?load_lora_adapter\w*",
    "audio": r"/v1/(audio/\w+|realtime)",
    "other clouds' and Ollama's APIs": r"/(ping|invocations|vertex_generate|api/(chat|generate|tags|show))",
    "tuning the running engine": (
        r"/((start|stop)_profile|set_\w+|freeze_gc|slow_down|configure_logging|pd_role_switch|\w*hicache\S*"
        r"|\w+_external_corp\w+|\w+_expert_distribution_record|\w+_elastic_ep|v1/loads)"
    ),
}


def advice_for(path: str) -> str | None:
    for purpose, pattern in _PATHS_BY_PURPOSE.items():
        if re.fullmatch(pattern, path[:200]):
            return f"Descant has no routes for {purpose}. {_ATTACH}"
    return None
