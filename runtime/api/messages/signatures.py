"""What a message seals: signatures, the pages of a search, and compactions.

A signature holds its thinking block's text, and the exact ids of the reply if that ended in calls, just as a Responses
reasoning item's `encrypted_content` does. Unlike there, a value that can't be opened is no error: a session may have
begun with another provider, whose signatures come back for as long as it lasts.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from parsers.conversation import Assistant, Json
from parsers.errors import InvalidRequestError
from parsers.format import Format
from runtime.agent.compacted import Compacted
from runtime.allowance import Allowance
from runtime.generation.caller import Caller
from runtime.prompting.records import from_record, to_record
from runtime.prompting.sealing import COMPACTION, REASONING, Sealer
from runtime.store.database import StoreUnavailableError

_HEADER_LENGTH = len("dsc1.0123456789abcdef.")
_MAX_KEY_LOOKUPS = 64


@dataclass(slots=True)
class Signed:
    text: str
    reply: Assistant | None
    reply_id: str


@dataclass(slots=True)
class Signatures:
    sealer: Sealer
    model_format: Format
    caller: Caller
    allowance: Allowance

    def sign(self, text: str, reply: Assistant | None, reply_id: str = "") -> str:
        """No block of an answer has an id, so the signature holds one for it: see `parsers.call_ids`."""
        record = to_record(reply, self.model_format) if reply else None
        return self.sealer.seal(self.caller.owner, {"text": text, "record": record, "id": reply_id})

    async def fetch_keys(self, signatures: Sequence[str]) -> None:
        """Fetches the sealing keys of the replicas that made these signatures, starting from the latest."""
        ours = (signature for signature in reversed(signatures) if signature.startswith((REASONING, COMPACTION)))
        headers = dict.fromkeys(signature[:_HEADER_LENGTH] for signature in ours)
        with contextlib.suppress(StoreUnavailableError):  # Nothing else here needs the store, so the request goes on.
            for header in list(headers)[:_MAX_KEY_LOOKUPS]:
                await self.sealer.fetch_keys([header])

    def open(self, signature: str) -> Signed | None:
        try:
            opened = self.sealer.open(self.caller.owner, signature, "signature")
        except InvalidRequestError:
            return None
        content = self._parse(opened)
        reply = from_record(content["record"], self.model_format) if content["record"] else None
        return Signed(content["text"], reply, content.get("id", ""))

    def seal_compaction(self, compacted: Compacted) -> str:
        return self.sealer.seal(self.caller.owner, compacted.to_record(), COMPACTION)

    def open_compaction(self, sealed: str, param: str) -> Compacted | None:
        """None if another provider sealed it. Descant's own must open, since it holds messages that the block lacks."""
        if not sealed.startswith(COMPACTION):
            return None
        return Compacted.from_record(self._parse(self.sealer.open(self.caller.owner, sealed, param, COMPACTION)), param)

    def _parse(self, opened: bytes) -> Json:
        self.allowance.spend(opened)
        self.caller.request_bytes += len(opened)
        content: Json = orjson.loads(opened)
        return content
