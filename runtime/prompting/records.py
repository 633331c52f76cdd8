"""The record of a reply: its parts and exact ids as JSON, to store or seal. Version 1 has to be read for ever."""

from parsers.conversation import Assistant, Call, Json, Part, Speech, Thought
from parsers.errors import InvalidRequestError
from parsers.format import Format
from parsers.tokens.vocabulary import token_ids


def to_record(reply: Assistant, model_format: Format) -> Json:
    parts = [_part_record(part) for part in reply.parts]
    return {"version": 1, "model": _model(model_format), "parts": parts, "ids": list(reply.transcript or ())}


def from_record(record: Json, model_format: Format) -> Assistant:
    """Another model's ids mean nothing here, but its reasoning is still good."""
    if record["version"] != 1:
        message = f"the history has a reply that a later Descant recorded, in version {record['version']} of the format"
        raise InvalidRequestError(message, "input", "unsupported_version")
    ids = record["ids"] if record["model"] == _model(model_format) else None
    return Assistant([_part(part) for part in record["parts"]], token_ids(ids) if ids else None)


def _model(model_format: Format) -> str:
    return f"{model_format.name}:{model_format.vocabulary.fingerprint}"


def _part_record(part: Part) -> Json:
    if isinstance(part, Call):
        return {
            "id": part.id,
            "name": part.name,
            "arguments": part.arguments,
            "namespace": part.namespace,
            "raw": part.raw,
        }
    return {"reasoning" if isinstance(part, Thought) else "text": part.text}


def _part(record: Json) -> Part:
    if "id" in record:
        return Call(record["id"], record["name"], record["arguments"], record["namespace"], record["raw"])
    return Thought(record["reasoning"]) if "reasoning" in record else Speech(record["text"])
