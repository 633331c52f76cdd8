"""Logprobs and citations, in the shapes that Chat and Responses share."""

from urllib.parse import quote

from parsers.conversation import Conversation, Json
from parsers.events import Citation
from parsers.tokens.vocabulary import Vocabulary
from runtime.engine.base import Logprob

# JSON has no minus infinity; this is what OpenAI writes for it.
_IMPOSSIBLE = -9999.0


def finite(logprob: float) -> float:
    return logprob if logprob > _IMPOSSIBLE else _IMPOSSIBLE


def logprob_entry(row: Logprob, vocabulary: Vocabulary) -> Json:
    def entry(token: int, logprob: float) -> Json:
        spelling = vocabulary.spelling(token)
        return {"token": spelling.decode(errors="replace"), "logprob": finite(logprob), "bytes": list(spelling)}

    return entry(row.token, row.logprob) | {"top_logprobs": list(map(entry, row.top_tokens, row.top_logprobs))}


class Citations:
    """As `url_citation`, the one kind of annotation with a span that OpenAI's SDKs accept on both APIs."""

    def __init__(self, conversation: Conversation) -> None:
        self._documents = {document.id: document.data for document in conversation.documents}

    def fields(self, citation: Citation, offset: int = 0) -> list[Json]:
        """One for each source. `offset` is where the annotated text starts in the choice's."""
        span = {"start_index": max(citation.start - offset, 0), "end_index": citation.end - offset}
        annotations: list[Json] = []
        for source in citation.sources:
            if source.kind == "page":
                annotations.append(span | {"title": source.title, "url": source.id})
                continue
            data = self._documents.get(source.id, {}) if source.kind == "document" else {}
            scheme = source.kind.replace("_", "-")  # For a source with no URL of its own.
            described = {
                "title": str(data.get("title") or source.id),
                "url": str(data.get("url") or f"{scheme}:{quote(source.id)}"),
                "source": {"type": source.kind, "id": source.id},
            }
            annotations.append(span | described)
        return annotations
