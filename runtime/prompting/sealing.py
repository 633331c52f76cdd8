"""`encrypted_content`: `dsc1.KEY_ID.PAYLOAD`, where the payload is a nonce and AES-256-GCM over compressed JSON.

The three letters say what kind of content it is, and the number is the version of this envelope. Clients keep these,
so version 1 has to open for ever. The header and the owner are authenticated with the content, so a value of one kind
can't pass for another.
"""

import base64
import contextlib
import hmac
import os
import re
import zlib
from collections.abc import Awaitable, Callable, Iterable, Sequence

import orjson
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from parsers.conversation import Json
from parsers.errors import InvalidRequestError

REASONING = "dsc"
COMPACTION = "dcp"

_KIND = f"(?:{REASONING}|{COMPACTION})"
_HEADER = re.compile(rf"({_KIND}1\.([0-9a-f]{{16}}))\.")
_SEALED = re.compile(_HEADER.pattern + r"([A-Za-z0-9_-]+=*)")
_LATER_VERSION = re.compile(rf"{_KIND}(?!1\.)[1-9][0-9]*\.")
_NONCE_SIZE = 12


def key_id(secret: str) -> str:
    return _derive(secret, b"key id")[:8].hex()


class Sealer:
    def __init__(
        self,
        secrets: Sequence[str],
        find_secret: Callable[[str], Awaitable[str | None]],
        former_owners: Callable[[str], Iterable[str]] = lambda _: (),
    ) -> None:
        """It seals with the first secret. `find_secret` is asked for the key of any other replica."""
        self._former_owners = former_owners
        self._ciphers = {key_id(secret): _cipher(secret) for secret in secrets}
        self._sealing_id = key_id(secrets[0])
        self._find_secret = find_secret

    def seal(self, owner: str, content: Json, kind: str = REASONING) -> str:
        header = f"{kind}1.{self._sealing_id}"
        nonce = os.urandom(_NONCE_SIZE)
        packed = zlib.compress(orjson.dumps(content), 1)
        ciphertext = self._ciphers[self._sealing_id].encrypt(nonce, packed, f"{header}.{owner}".encode())
        return f"{header}.{base64.urlsafe_b64encode(nonce + ciphertext).decode()}"

    async def fetch_keys(self, values: Iterable[str | None]) -> None:
        """Gets other replicas' keys, for `open` to use on these values. It stops at one that `open` will refuse."""
        for sealed in filter(None, values):
            header = _HEADER.match(sealed)
            if not header:
                return
            if header[2] not in self._ciphers:
                secret = await self._find_secret(header[2])
                if not secret:
                    return
                self._ciphers[header[2]] = _cipher(secret)

    def open(self, owner: str, sealed: str, param: str, kind: str = REASONING) -> bytes:
        """The content, as JSON."""
        found = _SEALED.fullmatch(sealed)
        if not found:
            is_later = _LATER_VERSION.match(sealed)
            raise _refusal("it was made by a later Descant" if is_later else "it was not made by Descant", param)
        header, wanted, encoded = found.groups()
        if not header.startswith(kind):
            raise _refusal("it was made for another kind of item", param)
        if wanted not in self._ciphers:
            raise _refusal("this server does not have the key that sealed it", param)
        for holder in owner, *self._former_owners(owner):
            with contextlib.suppress(ValueError, InvalidTag):
                payload = base64.urlsafe_b64decode(encoded)
                nonce, ciphertext = payload[:_NONCE_SIZE], payload[_NONCE_SIZE:]
                return zlib.decompress(self._ciphers[wanted].decrypt(nonce, ciphertext, f"{header}.{holder}".encode()))
        raise _refusal("it was changed, or was made for another API key", param)


def _derive(secret: str, purpose: bytes) -> bytes:
    return hmac.digest(secret.encode(), b"descant sealing 1: " + purpose, "sha256")


def _cipher(secret: str) -> AESGCM:
    return AESGCM(_derive(secret, b"key"))


def _refusal(reason: str, param: str) -> InvalidRequestError:
    return InvalidRequestError(f"{param} can't be opened: {reason}", param, "invalid_encrypted_content")
