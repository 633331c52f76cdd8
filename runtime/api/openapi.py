"""Puts request bodies in the OpenAPI spec. Routes read their own bodies, for the limits and for speed."""

import functools

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from parsers.conversation import Json
from runtime.api.body import Shape

_REFERENCE = "#/components/schemas/{model}"
_shapes: dict[str, type[Shape]] = {}


class ErrorDetail(Shape):
    message: str
    type: str
    param: str | None
    code: str


class ErrorReply(Shape):
    error: ErrorDetail


def takes(*shapes: type[Shape]) -> Json:
    """For a route's `openapi_extra`."""
    _shapes.update({shape.__name__: shape for shape in shapes})
    references = [{"$ref": _REFERENCE.format(model=shape.__name__)} for shape in shapes]
    schema = references[0] if len(references) == 1 else {"anyOf": references}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def install_spec(app: FastAPI) -> None:
    @functools.cache
    def spec() -> Json:
        document = get_openapi(title=app.title, version=app.version, routes=app.routes)
        _, schemas = models_json_schema([(shape, "validation") for shape in _shapes.values()], ref_template=_REFERENCE)
        document.setdefault("components", {}).setdefault("schemas", {}).update(schemas["$defs"])
        return document

    app.openapi = spec  # type: ignore[method-assign]
