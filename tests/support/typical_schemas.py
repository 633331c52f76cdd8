"""Strict tools as Pydantic and Zod write their schemas, each with a call that fits."""

import datetime
import decimal
import enum
import uuid
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from parsers.conversation import Tool


class Priority(enum.StrEnum):
    LOW = "low"
    LOWEST = "lowest"


class Step(BaseModel):
    next: "Step | None"
    title: Annotated[str, Field(min_length=1, max_length=200)]


class Ticket(BaseModel):
    body: Annotated[str, Field(max_length=2000)]
    cost: decimal.Decimal
    due: datetime.datetime
    id: uuid.UUID
    kind: Literal["bug"]
    note: Annotated[str, Field(min_length=3, max_length=100_000)] | None = None
    priority: Priority
    ratio: Annotated[float, Field(ge=0, le=1)]
    slug: Annotated[str, Field(pattern=r"^[a-z0-9-]+$", max_length=500)]
    step: Step
    tags: Annotated[list[Annotated[str, Field(max_length=300)]], Field(max_length=5)]
    weights: dict[str, int]


_SAFE_INTEGER = {"type": "integer", "minimum": -(2**53) + 1, "maximum": 2**53 - 1}
_ZOD_PROPERTIES = {
    "count": _SAFE_INTEGER,
    "either": {"anyOf": [{"type": "string"}, _SAFE_INTEGER]},
    "link": {"type": "string", "format": "uri"},
    "mode": {"anyOf": [{"type": "string", "const": "fast"}, {"type": "number"}]},
    "name": {"type": "string", "minLength": 1, "maxLength": 100},
    "path": {"type": "string", "pattern": "^src\\/.*", "maxLength": 4096},
    "summary": {"anyOf": [{"type": "string", "maxLength": 5000}, {"type": "null"}]},
    "text": {"type": "string", "minLength": 1},
    "values": {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": {"type": "boolean"}},
}
_ZOD = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "properties": _ZOD_PROPERTIES,
    "required": list(_ZOD_PROPERTIES),
    "additionalProperties": False,
}
TOOLS = [Tool("ticket", parameters=Ticket.model_json_schema(), strict=True), Tool("save", parameters=_ZOD, strict=True)]
CALLS = [
    (
        "ticket",
        {
            "body": "Café <b>東京</b>\n  </parameter> x",
            "cost": 12.5,
            "due": "2026-01-02T03:04:05Z",
            "id": "123e4567-e89b-12d3-a456-426614174000",
            "kind": "bug",
            "note": "note",
            "priority": "low",
            "ratio": 0,
            "slug": "a-1",
            "step": {"next": {"next": None, "title": "b"}, "title": "a"},
            "tags": ["x", "1"],
            "weights": {"a": 0},
        },
    ),
    (
        "save",
        {
            "count": 0,
            "either": "2 days",
            "link": "https://example.org/a?b=1",
            "mode": "fast",
            "name": "n",
            "path": "src/a.ts",
            "summary": "1 thing",
            "text": "\n<a>\n",
            "values": {"on": True},
        },
    ),
]
