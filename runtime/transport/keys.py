import hashlib
from collections.abc import Iterable


def key_digest(key: bytes) -> str:
    """Stored rows carry this as their owner, so it must never change."""
    return hashlib.sha256(b"descant owner\0" + key).hexdigest()[:32]


def bearer_key(headers: dict[bytes, bytes]) -> bytes | None:
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    return key.strip() if scheme.lower() == b"bearer" else None


class ApiKeys:
    def __init__(self, keys: Iterable[str]) -> None:
        self._owners = {key_digest(key.encode()) for key in keys}

    def owner(self, offered_keys: Iterable[bytes | None]) -> str | None:
        """The owner of the first valid key, or None. On a server without keys everyone is the same, empty, owner."""
        if not self._owners:
            return ""
        for key in offered_keys:
            # Comparing digests tells a guesser nothing by its timing.
            if key is not None and key_digest(key) in self._owners:
                return key_digest(key)
        return None
