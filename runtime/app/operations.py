"""SGLang's routes for operators, in its shapes."""

from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse

from parsers.conversation import Json
from runtime.api.state import ServerState
from runtime.generation.service import Service
from runtime.settings import Settings
from runtime.transport.exchange import json_response

router = APIRouter()
_MOST_FLUSH_WAIT_SECONDS = 3600


@router.get("/health_generate")
async def health_generate(request: Request) -> Response:
    """Unlike `/health`, it asks the engine, which draws a token if it is idle."""
    state = ServerState.of(request)
    if state.ready and state.engine and await state.engine.generates():
        return json_response({"status": "ok"})
    return json_response({"status": "failed"}, 503)


@router.get("/server_info")
@router.get("/get_server_info", include_in_schema=False)
async def server_info(request: Request) -> Response:
    """The engine's flags and state. A value that could hold a secret reads `<redacted>`."""
    state = ServerState.of(request)
    service, settings = state.service, state.settings
    service.check_engine()
    own = {"host": settings.host, "port": settings.port, "frontend": "descant", "descant_version": version("descant")}
    return json_response(await service.engine.describe() | _names(service, settings) | own)


@router.get("/model_info")
@router.get("/get_model_info", include_in_schema=False)
async def model_info(request: Request) -> Response:
    state = ServerState.of(request)
    service, settings = state.service, state.settings
    service.check_engine()
    of_the_engine = await service.engine.describe_weights()
    config = service.format.files.config
    described = {
        "is_generation": True,
        "preferred_sampling_params": settings.preferred_sampling_params or None,
        "reasoning_parser": None,
        "tool_call_parser": None,
        "format": service.format.name,
        "has_image_understanding": service.format.takes_images,
        "has_audio_understanding": False,
        "model_type": config.get("model_type"),
        "architectures": config.get("architectures"),
    }
    return json_response(_names(service, settings) | of_the_engine | described)


@router.get("/flush_cache", response_class=PlainTextResponse)
@router.post("/flush_cache", response_class=PlainTextResponse)
async def flush_cache(
    request: Request,
    seconds: Annotated[float, Query(alias="timeout", ge=0, le=_MOST_FLUSH_WAIT_SECONDS)] = 0,
) -> Response:
    """Empties the engine's prefix cache. That fails unless the engine is idle, or becomes so within `timeout`."""
    await ServerState.of(request).service.flush_cache(seconds)
    return PlainTextResponse("Cache flushed.\n")


def _names(service: Service, settings: Settings) -> Json:
    path = service.format.files.name
    return {"model_path": path, "tokenizer_path": settings.tokenizer_path or path, "served_model_name": service.name}
