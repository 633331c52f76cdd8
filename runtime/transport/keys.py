import hmac
from collections.abc import Iterable


def bearer_key(headers: dict[bytes, bytes]) -> bytes | None:
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    return key.strip() if scheme.lower() == b"bearer" else None


def is_among(key: str, offered_keys: Iterable[bytes | None]) -> bool:
    return any(hmac.compare_digest(key.encode(), offered) for offered in filter(None, offered_keys))
