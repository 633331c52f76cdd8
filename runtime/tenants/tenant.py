import hashlib
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Tenant:
    """It owns stored state and a part of the prefix cache, and has a share of whatever runs short.

    It is the same tenant after its settings have changed, so only the owner is compared.
    """

    owner: str = ""
    """What its stored rows and sealed values carry. On a server without keys it is empty."""
    name: str = field(default="", compare=False)
    """For the log."""
    label: str = field(default="", compare=False)
    """For `/metrics`, which anyone may read."""
    weight: float = field(default=1, compare=False)
    max_concurrent_requests: int | None = field(default=None, compare=False)
    max_priority: int | None = field(default=None, compare=False)


def owner_of_name(name: str) -> str:
    """Stored rows carry this, so it must never change."""
    return hashlib.sha256(b"descant tenant\0" + name.encode()).hexdigest()[:32]


def owner_of_key(key: bytes) -> str:
    """For a key that is a tenant of its own. Stored rows carry this, so it must never change."""
    return hashlib.sha256(b"descant owner\0" + key).hexdigest()[:32]


def fingerprint(key: bytes) -> str:
    """What the file has after `sha256:`. Comparing these tells a guesser nothing by its timing."""
    return hashlib.sha256(key).hexdigest()
