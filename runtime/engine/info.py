"""What SGLang's `/server_info` says, less all that may be a secret.

SGLang reports every flag, its keys included, and a credential can hide in any URL, path or JSON value. So numbers and
switches are shown, and a string only under a name that is known to hold a plain word.
"""

import re
from typing import Any

from parsers.conversation import Json

REDACTED = "<redacted>"
_SECRET_NAME = re.compile(r"(^|_)(key|password|secret)(_|$)")
_PLAIN_NAME = re.compile(
    r"(^|_)(algorithm|backend|device|dtype|format|impl|layout|level|method|mode|policy|quantization|revision|status"
    r"|strategy|type|version|target_modules)$"
)
_NESTED = {"internal_states", "memory_usage", "graph", "startup_time", "prefill", "decode"}
"""Objects of SGLang's own making. The last two are a router's, with its workers' reports."""


def without_secrets(info: Json) -> Json:
    return {name: _shown(name, value) for name, value in info.items()}


def _shown(name: str, value: Any) -> Any:
    if value is None:
        return None
    if _SECRET_NAME.search(name):
        return REDACTED
    if isinstance(value, list):
        return [_shown(name, member) for member in value]
    if isinstance(value, dict):
        return without_secrets(value) if name in _NESTED else REDACTED
    is_plain = isinstance(value, bool | int | float) or _PLAIN_NAME.search(name)
    return value if is_plain else REDACTED
