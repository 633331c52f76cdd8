"""SGLang's router parses each request and forwards only the fields that it knows."""

import dataclasses

from runtime.engine.base import EngineRequest
from runtime.errors import ApiError


def for_router(request: EngineRequest, context: int) -> EngineRequest:
    """The same request in fields that get through. What has no such spelling is refused."""
    parameters = request.parameters
    for name, value in ("logit_bias", parameters.logit_bias), ("cache_salt", request.cache_salt):
        if value:
            raise ApiError(400, "unsupported_parameter", f"{name}: the engine's router would drop this field", name)
    if parameters.max_tokens is None:  # Without the null that means "the rest", SGLang stops at 128.
        parameters = dataclasses.replace(parameters, max_tokens=context - len(request.prompt))
    return dataclasses.replace(request, parameters=parameters)
