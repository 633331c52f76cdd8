"""Reads a request's JSON body into a model, within the limits on size and nesting."""

import codecs
from collections.abc import Sequence
from typing import Any, TypeVar

import orjson
import pydantic
from fastapi import Request

from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from runtime.api.exchange import Exchange
from runtime.errors import ApiError
from runtime.limits import MAX_JSON_DEPTH, MAX_JSON_VALUES

M = TypeVar("M", bound="Shape")
_CONTAINERS = (dict, list)


class Shape(pydantic.BaseModel):
    """Unknown fields are ignored."""

    model_config = pydantic.ConfigDict(defer_build=True)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: pydantic.GetCoreSchemaHandler) -> Any:
        _stop_at_first_fault(schema := handler(source))
        return schema


async def read_body(request: Request, shape: type[M]) -> M:
    return validate(await read_json(request), shape)


async def read_json(request: Request) -> Json:
    body = await _read_bytes(request)
    # Parsing holds the GIL, and its cost follows the number of values. These marks bound that without parsing.
    if len(body) > MAX_JSON_VALUES and sum(map(body.count, b",[{")) > MAX_JSON_VALUES:
        raise ApiError(413, "request_too_large", f"the body has over {MAX_JSON_VALUES} commas and opening brackets")
    try:
        data = orjson.loads(body.removeprefix(codecs.BOM_UTF8) or b"{}")
    except orjson.JSONDecodeError as error:
        raise InvalidRequestError(f"the body is not valid JSON: {error}", code="invalid_json") from None
    if not isinstance(data, dict):
        raise InvalidRequestError("the body must be a JSON object", code="invalid_json")
    _check_depth(data)
    return data


def validate(data: Json, shape: type[M]) -> M:
    try:
        return shape.model_validate(data)
    except pydantic.ValidationError as invalid:
        # Of a union's complaints, the one that got furthest into the data is about what the caller meant.
        faults = invalid.errors(include_url=False, include_input=False)
        path, fault = max(((_path(data, f["loc"], f["type"]), f) for f in faults), key=lambda pair: len(pair[0]))
        param = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
        raise InvalidRequestError(f"{param[:200]}: {fault['msg'][:400]}", param[:200]) from None


def _stop_at_first_fault(schema: Any) -> None:
    """In every list and mapping. Gathering a million faults would stall all streams for many seconds."""
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "dict"):
            schema["fail_fast"] = True
        schema = list(schema.values())
    for member in schema if isinstance(schema, list | tuple) else ():
        _stop_at_first_fault(member)


async def _read_bytes(request: Request) -> bytes:
    limit_mb = Exchange.of(request).settings.max_body_mb

    def check(size: int) -> None:
        if size > limit_mb << 20:
            raise ApiError(413, "request_too_large", f"the body is larger than this server's limit of {limit_mb} MiB")

    check(int(request.headers.get("content-length", 0)))
    chunks, size = [], 0
    async for chunk in request.stream():
        check(size := size + len(chunk))
        chunks.append(chunk)
    return b"".join(chunks)


def _path(data: Any, location: Sequence[int | str], kind: str) -> list[int | str]:
    """Pydantic's location, less the names of union members."""
    path: list[int | str] = []
    for position, step in enumerate(location, 1):
        if (isinstance(data, list) and isinstance(step, int)) or (isinstance(data, dict) and step in data):
            data = data[step]  # type: ignore[index]
            path.append(step)
        elif kind == "missing" and position == len(location):
            path.append(step)
    return path


def _check_depth(data: Json) -> None:
    level: list[Any] = [data]
    for _ in range(MAX_JSON_DEPTH):
        contents = [node.values() if type(node) is dict else node for node in level]
        level = [member for members in contents for member in members if type(member) in _CONTAINERS]
        if not level:
            return
    raise InvalidRequestError(f"the body is nested more than {MAX_JSON_DEPTH} deep", code="invalid_json")
