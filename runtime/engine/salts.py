"""Keeps API keys' cached prefixes apart.

`cached_tokens`, and the time to the first token, show how much of a prompt the engine has seen before. In a shared
cache, one key could guess another's prompt piece by piece. SGLang shares a prefix only among requests that have the
same `cache_salt`, so each key gets a salt of its own, and a client's salt divides only its key's part of the cache.
"""

import hashlib

from parsers.conversation import Json
from runtime.errors import StartupError


def engine_salt(owner: str, client_salt: str | None) -> str | None:
    if not owner:
        return client_salt or None
    return hashlib.sha256(f"{owner}\0{client_salt or ''}".encode()).hexdigest()[:32]


def check_salts_hold(engine_flags: Json, is_router: bool = False) -> None:
    """For a server with several keys. `engine_flags` are by SGLang's names, as in its `/server_info`."""
    if is_router:
        cause = "the engine seems to be SGLang's router, which drops cache_salt"
    elif engine_flags.get("enable_flexkv") or engine_flags.get("radix_cache_backend") == "flexkv":
        cause = "FlexKV finds prefixes without their cache_salt"
    elif engine_flags.get("speculative_algorithm") == "NGRAM":  # The embedded engine's corpus is divided by salt.
        cause = "the attached engine's NGRAM drafts from all requests' text, whatever their cache_salt"
    else:
        return
    raise StartupError(
        f"{cause}, so one API key could guess another's text from cached_tokens or from timing. "
        "If the keys' holders may trust each other, start with --share-cache"
    )
