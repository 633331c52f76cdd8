"""Reads a request's JSON body into a model, within the limits on size and nesting."""

import asyncio
import codecs
import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import orjson
import pydantic
from fastapi import Request

from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from runtime import limits
from runtime.allowance import Allowance
from runtime.errors import ApiError
from runtime.generation.workers import in_worker, in_worker_unless_small
from runtime.transport.compression import expand
from runtime.transport.exchange import Exchange

T = TypeVar("T")
M = TypeVar("M", bound="Shape")
_CONTAINERS = (dict, list)


class Shape(pydantic.BaseModel):
    """Unknown fields are ignored. A field's docstring is its description in the OpenAPI spec."""

    model_config = pydantic.ConfigDict(defer_build=True, use_attribute_docstrings=True)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: pydantic.GetCoreSchemaHandler) -> Any:
        schema = handler(source)
        _stop_at_first_fault(schema)
        return schema

    def model_post_init(self, context: Any) -> None:
        """Pydantic holds the GIL until it calls into Python. This call lets streams run while a long body is read."""


async def read_body(request: Request, shape: type[M]) -> M:
    return await read_body_with(request, lambda data: validate(data, shape))


async def read_body_with(request: Request, interpret: Callable[[Json], T]) -> T:
    """`interpret` runs in the thread that has parsed the body."""
    exchange = Exchange.of(request)
    body = await _read_bytes(request, exchange.allowance)
    if encoding := request.headers.get("content-encoding"):
        body = await in_worker(exchange.caller, functools.partial(expand, body, encoding, exchange.allowance))
    exchange.caller.request_bytes += len(body)

    def read() -> T:
        exchange.allowance.spend(body)
        if exchange.settings.mcp_hosts:
            exchange.body_digest = hashlib.sha256(body).digest()
        return interpret(parse_object(body))

    return await in_worker_unless_small(exchange.caller, read)


def parse_object(body: bytes) -> Json:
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
        faults = invalid.errors(include_url=False, include_input=False)

    def closeness(fault: Any) -> tuple[int, bool]:
        """A union fails once for each member. The caller most likely meant the member whose fault lies deepest."""
        return len(_path(data, fault["loc"], fault["type"])), not fault["type"].endswith("_type")

    fault = max(faults, key=closeness)
    path = _path(data, fault["loc"], fault["type"])
    spelled = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
    param = spelled.removeprefix(".")[:200]
    raise InvalidRequestError(f"{param}: {fault['msg'][:400]}", param)


def read_as(shape: type[M], fields: Json, place: str) -> M:
    """For a part of a body that is checked only where it is used."""
    try:
        return shape.model_validate(fields)
    except pydantic.ValidationError as invalid:
        fault = invalid.errors(include_url=False, include_input=False)[0]
    param = f"{place}.{fault['loc'][0]}"
    raise InvalidRequestError(f"{param}: {fault['msg'][:400]}", param)


def read_if_valid(shape: type[M], fields: Any) -> M | None:
    try:
        return shape.model_validate(fields)
    except pydantic.ValidationError:
        return None


def _stop_at_first_fault(schema: Any) -> None:
    """In every list and mapping. Gathering a million faults would stall all streams for many seconds."""
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "dict"):
            schema["fail_fast"] = True
        schema = list(schema.values())
    if isinstance(schema, list | tuple):
        for member in schema:
            _stop_at_first_fault(member)


async def _read_bytes(request: Request, allowance: Allowance) -> bytes:
    """An upload starts with some seconds in hand. Each byte earns it more, up to that same number."""
    allowance.check_room(int(request.headers.get("content-length", 0)))
    chunks = []
    size = 0
    now = asyncio.get_running_loop().time
    deadline = now() + limits.MAX_STALLED_SECONDS
    try:
        async with asyncio.timeout_at(deadline) as timeout:
            async for chunk in request.stream():
                size += len(chunk)
                allowance.check_room(size)
                chunks.append(chunk)
                earned = len(chunk) / limits.MIN_UPLOAD_BYTES_PER_SECOND
                deadline = min(deadline + earned, now() + limits.MAX_STALLED_SECONDS)
                timeout.reschedule(deadline)
    except TimeoutError:
        pace = f"{limits.MAX_STALLED_SECONDS} s behind {limits.MIN_UPLOAD_BYTES_PER_SECOND} bytes a second"
        raise ApiError(408, "request_timeout", f"the body's upload fell {pace}") from None
    return b"".join(chunks)


def _path(data: Any, location: Sequence[int | str], kind: str) -> list[int | str]:
    """Pydantic's location, less the names of union members."""
    path: list[int | str] = []
    for position, key in enumerate(location, 1):
        is_index = isinstance(data, list) and isinstance(key, int)
        if is_index or (isinstance(data, dict) and key in data):
            data = data[key]
            path.append(key)
        elif kind == "missing" and position == len(location):
            path.append(key)
    return path


def _check_depth(data: Json) -> None:
    """Walks the body a level at a time, keeping only the objects and arrays of each."""
    level: list[Any] = [data]
    for _ in range(limits.MAX_JSON_DEPTH):
        contents = [node.values() if type(node) is dict else node for node in level]
        level = [member for members in contents for member in members if type(member) in _CONTAINERS]
        if not level:
            return
    raise InvalidRequestError(f"the body is nested more than {limits.MAX_JSON_DEPTH} deep", code="invalid_json")
